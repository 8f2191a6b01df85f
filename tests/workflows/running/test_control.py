from dataclasses import dataclass

import pytest
from django.db import connection, transaction

import workflows
from scheduled_actions.models import Job
from scheduled_actions.testing import advance, drain
from tests.site.workflows import Fragile, Holder, Listener, Poller, notes
from tests.support.vendors import on_postgresql
from tests.workflows.helpers import fresh, started
from workflows import inform, trigger
from workflows.models import QueuedEvent, Wait, WorkUnit

pytestmark = pytest.mark.django_db


def test_cancelling_ends_a_unit_wherever_it_is():
    trigger("ping")
    units = [started(Fragile()), started(Listener(patience=60)), workflows.start(Listener())]
    done = WorkUnit.objects.filter(pk=started(Holder()).pk)
    units.append(workflows.start(Listener()))

    assert (WorkUnit.objects.cancel(), units[0].cancel(), units[0].retry()) == (4, False, False)
    assert (Job.objects.count(), Wait.objects.count(), done.get().status) == (0, 0, "completed")
    trigger("ping")
    advance(100)
    assert [fresh(unit).status for unit in units] == ["cancelled"] * 4
    assert (notes("heard"), QueuedEvent.objects.count()) == ([], 1)


@dataclass
class Rival(Listener):
    def heard(self, event):
        WorkUnit.objects.filter(key="victim").cancel()


@pytest.mark.parametrize("crowd", [0, 1, 3])  # So that the two steps are claimed apart, and together.
def test_an_event_whose_unit_is_cancelled_before_its_step_goes_back_to_the_head_of_the_queue(crowd):
    started(Rival(key="first"))
    victim = started(Listener("victim"), id="victim")
    for _ in range(crowd):
        workflows.start(Holder())
    trigger("ping", key="first")
    trigger("ping", 1)
    trigger("ping", 2)
    drain()
    started(Listener("heir", times=2))

    assert (fresh(victim).status, notes("victim"), notes("heir")) == ("cancelled", [], [1, 2])


def test_an_event_that_was_failed_on_is_not_given_back_after_a_retry():
    unit = started(Fragile())
    trigger("ping")
    drain(raise_errors=False)
    unit.retry()
    unit.cancel()

    assert not QueuedEvent.objects.exists()


@on_postgresql
@pytest.mark.django_db(transaction=True)
def test_a_callers_transaction_keeps_its_planner_settings():
    trigger("ping")
    failed, polling = started(Fragile()), started(Poller())
    with transaction.atomic(), connection.cursor() as cursor:
        assert (failed.retry(), polling.cancel()) == (True, True)
        workflows.start(Holder())
        trigger("ping")
        inform("ping")
        cursor.execute("SELECT current_setting('enable_seqscan'), current_setting('plan_cache_mode')")
        assert cursor.fetchone() == ("on", "auto")
