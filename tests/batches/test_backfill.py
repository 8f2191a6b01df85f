from datetime import UTC, datetime, timedelta

import pytest

from scheduled_actions import Concurrency, CronTrigger, InstanceDisabled, IntervalTrigger
from scheduled_actions.models import ActionInstance, Execution, Job, Trigger
from scheduled_actions.operating.waiting import awaited_by
from scheduled_actions.testing import advance, drain
from tests.scheduled_actions.helpers import behaviour, scripted
from tests.site.actions import register
from tests.site.batched import state

pytestmark = pytest.mark.django_db
DAYS = [datetime(2020, 3, day, 3, tzinfo=UTC) for day in (1, 2, 3)]


@pytest.fixture(autouse=True)
def _only_one_is_held(monkeypatch):
    monkeypatch.setattr("scheduled_actions.running.backfills.MOST_HELD", 1)


@pytest.fixture
def ran():
    """The slot of each run, with the number of runs that were not held while it ran."""
    ran, going = [], Job.objects.filter(lane="actions").filter(state__in=[Job.State.READY, Job.State.RUNNING])
    behaviour["run"] = lambda context: ran.append((context.scheduled_for, going.count()))
    return ran


def daily(**options):
    return register(action=scripted, trigger=CronTrigger("0 3 * * *", "UTC", grace=60), **options)


@pytest.mark.parametrize("concurrency", Concurrency)
def test_each_slot_runs_in_turn_whatever_the_concurrency_or_grace(ran, concurrency):
    instance = daily(concurrency=concurrency)
    next_at = instance.trigger.next_at
    filling = instance.backfill(DAYS[0], DAYS[-1])
    assert (filling.pending, filling.timeout_at) == (3, None)
    drain()
    assert (ran, state(filling)) == ([(day, 1) for day in DAYS], ("completed", {"succeeded": 3}))
    assert Trigger.objects.get().next_at == next_at


@pytest.mark.parametrize("number", [1, 2**64])
def test_a_later_run_does_not_replace_it(ran, number):
    instance = daily(concurrency=Concurrency.REPLACE, parameters={"number": number})
    filling = instance.backfill(DAYS[0], DAYS[-1])
    latest = instance.execute()
    drain()
    assert [slot for slot, _ in ran] == [*DAYS, latest.scheduled_for]
    assert state(filling) == ("completed", {"succeeded": 3})


@pytest.mark.database
def test_a_turn_reads_few_jobs_however_many_slots_are_left():
    instance, read = daily(), []
    behaviour["run"] = lambda context: read.append(Job.objects.filter(key=instance.pk).count())
    instance.backfill(DAYS[0], DAYS[0] + timedelta(days=5))
    assert awaited_by(Execution.objects.latest().job_ref) == "an earlier run to end"
    drain()
    assert read == [2, 2, 2, 2, 2, 1]


@pytest.mark.parametrize("cancelled", [0, 1])
def test_the_rest_go_on_when_one_run_is_cancelled(ran, cancelled):
    daily().backfill(DAYS[0], DAYS[-1])
    Execution.objects.get(scheduled_for=DAYS[cancelled]).cancel()
    drain()
    assert [slot for slot, _ in ran] == [day for day in DAYS if day != DAYS[cancelled]]


def test_two_of_one_instance_take_turns_too(ran):
    instance = daily()
    instance.backfill(DAYS[0], DAYS[-1]), instance.backfill(DAYS[0], DAYS[-1])
    drain()
    assert ran == [(day, 1) for day in DAYS * 2]


@pytest.mark.parametrize("verb", ["cancel", "delete"])
def test_it_ends_with_its_instances_runs(ran, verb):
    filling = daily().backfill(DAYS[0], DAYS[-1])
    getattr(ActionInstance.objects.all(), verb)()
    drain()
    assert (ran, state(filling)) == ([], ("completed", {"cancelled": 3}))


def test_all_its_runs_follow_a_change_of_the_action(ran):
    register(trigger=CronTrigger("0 3 * * *", "UTC")).backfill(DAYS[0], DAYS[-1])
    daily()
    drain()
    assert [slot for slot, _ in ran] == DAYS


def test_an_interval_reaches_back_on_its_phase(ran):
    instance = register(action=scripted, trigger=IntervalTrigger("1h"))
    anchor, hour = instance.trigger.anchor, timedelta(hours=1)
    drain()
    instance.backfill(anchor - 3.5 * hour, anchor - hour)
    advance(1)
    assert [slot for slot, _ in ran[1:]] == [anchor - count * hour for count in (3, 2, 1)]


def test_it_can_be_cancelled_or_have_no_slots(ran):
    instance = daily()
    assert instance.backfill("2020-03-01T04:00:00Z", "2020-03-01T05:00:00Z").status == "completed"
    filling = instance.backfill(DAYS[0], DAYS[-1])
    filling.cancel()
    drain()
    assert (ran, state(filling)) == ([], ("cancelled", {"cancelled": 3}))


def test_what_cannot_be_filled_is_refused(monkeypatch):
    monkeypatch.setattr("scheduled_actions.models.instance.MOST_BACKFILLED", 2)
    instance = daily()
    for start, end, cause in [
        (DAYS[1], DAYS[0], "before start"),
        (DAYS[0].replace(tzinfo=None), DAYS[1], "time zone"),
        (DAYS[0], DAYS[2], "more than 2 slots"),
    ]:
        with pytest.raises(ValueError, match=cause):
            instance.backfill(start, end)
    with pytest.raises(ValueError, match="no trigger"):
        register(action=scripted, name="other").backfill(*DAYS[:2])
    instance.disable()
    with pytest.raises(InstanceDisabled):
        instance.backfill(*DAYS[:2])
