"""The hot paths' round trips to PostgreSQL, held so that a regression fails without a timer. BEGIN and COMMIT count."""

import pytest
from django.db import connection

from pulling.running import record
from pulling.running.building import build_attempts
from pulling.running.claim import ProviderLimits
from pulling.running.process import ResponseProcessor
from scheduled_actions import IntervalTrigger
from scheduled_actions.engine import registry
from scheduled_actions.engine.execution import lanes
from scheduled_actions.engine.jobs.pending import PendingWorkQuery
from scheduled_actions.models import ActionInstance, Execution, Trigger
from tests.pulling.helpers import answered, claim_from
from tests.site.actions import quiet
from tests.site.feeds import Light, Metered, Recording
from tests.support.shifts import BareShift

pytestmark = [
    pytest.mark.django_db(transaction=True),
    pytest.mark.skipif(connection.vendor != "postgresql", reason="The fast paths are PostgreSQL's."),
]


def pull_a_batch(feed):
    shift, limits = BareShift("pulls"), ProviderLimits(feed.provider.dotted_path)
    limits.has_row = True
    (grant,) = claim_from(limits, pulls=1000)
    processor = ResponseProcessor(shift)
    results = [processor.process(answered(each), 0) for each in build_attempts(shift, grant.batches)]
    processor.transaction.close()
    record.record(shift, results)
    return len(results)


def test_a_pull_is_one_statement_and_a_thousand_are_two(django_assert_num_queries):
    with django_assert_num_queries(1):
        Light.pull("/one")
    with django_assert_num_queries(2):
        Light.pull_many([f"/{number}" for number in range(1000)])


@pytest.mark.parametrize(
    ("feed", "pulls", "count"), [(Light, 200, 4), (Recording, 20, 3 + 2 * 20), (Metered, 3, 8 + 2 * 3)]
)
def test_a_batch_of_pulls_costs_a_fixed_number_and_a_handler_that_writes_adds_its_fence(
    django_assert_num_queries, feed, pulls, count
):
    feed.provider.state()
    feed.pull_many([f"/{number}" for number in range(pulls)])
    with django_assert_num_queries(count):
        assert pull_a_batch(feed) == pulls


def test_each_further_action_costs_one_statement(django_assert_num_queries, django_assert_max_num_queries):
    instance = ActionInstance.objects.register(name="quiet", action=quiet, concurrency="allow")
    instance.execute()
    lanes.named("actions").serve(BareShift("actions"))
    for _ in range(50):
        instance.execute()
    with django_assert_max_num_queries(52):  # The last two find nothing: after the last job, and from the top.
        lanes.named("actions").serve(BareShift("actions"))
    assert not Execution.objects.live().exists()


def test_a_batch_of_triggers_fires_in_a_fixed_number(django_assert_num_queries):
    for number in range(40):
        ActionInstance.objects.register(name=str(number), action=quiet, trigger=IntervalTrigger(3600))
    (timer,) = [timer for timer in registry.timers if timer.rows.model is Trigger]
    with django_assert_num_queries(10):
        assert timer.fire() == 40


def test_the_dispatcher_finds_all_pending_work_in_one_query(django_assert_num_queries):
    with django_assert_num_queries(1):
        PendingWorkQuery(1, {}).run()
