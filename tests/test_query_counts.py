"""The hot paths' round trips to PostgreSQL, held so that a regression fails without a timer."""

import pytest
from django.db import connection

from pulling import Response
from pulling.running.boarding import Boarding
from pulling.running.gate import Ask, Gate, admit
from pulling.running.handling import Handling
from pulling.running.landing import land
from scheduled_actions import IntervalTrigger
from scheduled_actions.engine import clock, lanes, timers
from scheduled_actions.engine.shift import Shift
from scheduled_actions.engine.survey import Survey
from scheduled_actions.models import ActionInstance, Execution, Trigger
from tests.site.actions import quiet
from tests.site.feeds import Light, Metered, Recording

pytestmark = [
    pytest.mark.django_db(transaction=True),
    pytest.mark.skipif(connection.vendor != "postgresql", reason="The fast paths are PostgreSQL's."),
]


class BareShift(Shift):
    active = True

    def __init__(self, lane):
        super().__init__(lanes.named(lane), 1, 1)

    def persist(self, work):
        return work()

    def guard(self, job, code, timeout, *, cancellable=False):
        return code()

    def rest(self):
        return False


@pytest.fixture
def trips(django_assert_num_queries, monkeypatch):
    """Counts statements sent, BEGIN and COMMIT included, with the clock's occasional reading left out."""
    clock.time()
    monkeypatch.setattr(clock, "_sync", lambda: None)
    return django_assert_num_queries


def pull_a_batch(feed):
    shift, gate = BareShift("pulls"), Gate(feed.provider.dotted_path)
    gate.has_row = True
    flights = Boarding(shift).board(shift.claim_by(lambda who: admit([Ask(gate, 1000, lookahead=0.1)], who))[0].jobs)
    handling = Handling(shift)
    for flight in flights:
        flight.prepare(None).response = Response(200, content=b"ok")
        handling.handle(flight)
    handling.envelope.close()
    land(shift, flights)
    return len(flights)


def test_a_pull_is_one_statement_and_a_thousand_are_two(trips):
    with trips(1):
        Light.pull("/one")
    with trips(2):
        Light.pull_many([f"/{number}" for number in range(1000)])


@pytest.mark.parametrize(
    ("feed", "pulls", "count"), [(Light, 200, 4), (Recording, 20, 3 + 2 * 20), (Metered, 3, 8 + 2 * 3)]
)
def test_a_batch_of_pulls_costs_a_fixed_number_and_a_handler_that_writes_adds_its_fence(trips, feed, pulls, count):
    feed.provider.state()
    feed.pull_many([f"/{number}" for number in range(pulls)])
    with trips(count):
        assert pull_a_batch(feed) == pulls


def test_each_further_action_costs_one_statement(trips, django_assert_max_num_queries):
    instance = ActionInstance.objects.register(name="quiet", action=quiet, concurrency="allow")
    instance.execute()
    lanes.named("actions").serve(BareShift("actions"))
    for _ in range(50):
        instance.execute()
    with django_assert_max_num_queries(52):  # The last two find nothing: after the last job, and from the top.
        lanes.named("actions").serve(BareShift("actions"))
    assert not Execution.objects.live().exists()


def test_a_batch_of_triggers_fires_in_a_fixed_number(trips):
    for number in range(40):
        ActionInstance.objects.register(name=str(number), action=quiet, trigger=IntervalTrigger(3600))
    (timer,) = [timer for timer in timers.registry if timer.rows.model is Trigger]
    with trips(10):
        assert timer.fire() == 40


def test_the_dispatcher_surveys_everything_in_one_query(trips):
    with trips(1):
        Survey(1, {}).take()
