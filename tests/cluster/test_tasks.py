"""Tasks in real clusters."""

import pytest

from scheduled_actions import Concurrency, ExecutionFailed, queue
from scheduled_actions.models import Execution
from tests.site.marks import let_go, marks
from tests.site.queued import add, began, note, overrun, paced
from tests.support.cluster import PATIENCE, wait_for


def completed():
    return Execution.objects.filter(status="completed").count()


def test_a_task_that_is_slow_or_kills_its_worker_harms_none_that_shared_its_claim(start_cluster):
    quick = [(number,) for number in range(60)]
    note.enqueue_many(quick)
    slow = note.enqueue("slow", wait=True)
    note.enqueue_many(quick)
    once, always = note.enqueue("once", die=1), note.enqueue("always", die=99)
    note.enqueue_many(quick)
    cluster = start_cluster()

    wait_for(lambda: completed() == 181)
    with pytest.raises(TimeoutError):
        slow.wait(timeout=0.01)
    let_go("slow")
    assert (slow.wait(PATIENCE), once.wait(PATIENCE)) == ("slow", "once")
    with pytest.raises(ExecutionFailed, match="lost"):
        always.wait(PATIENCE)
    # A task that has ended runs again, with no try used, if its worker dies before that is recorded.
    assert [began().count(label) for label in ("slow", "once", "always")] in ([1, 2, 4], [1, 3, 4])
    assert set(Execution.objects.filter(attempt__gt=1)) == {once, always}

    with pytest.raises(ExecutionFailed, match="timed_out"):
        overrun.enqueue().wait(PATIENCE)
    replaced = note.using(key="k").enqueue("replaced", wait=True)
    wait_for(lambda: "replaced" in began())
    assert note.using(key="k", concurrency=Concurrency.REPLACE).enqueue("new").wait(PATIENCE) == "new"
    replaced.refresh_from_db()
    assert replaced.status == "cancelled"

    queue("mail").pause()
    held = add.using(queue="mail", priority=-1).enqueue(1)
    assert add.enqueue(2).wait(PATIENCE) == 2
    held.refresh_from_db()
    assert held.status == "queued"
    queue("mail").resume()
    assert held.wait(PATIENCE) == 1
    assert not cluster.lines("shift.failed")


def test_keys_and_a_rate_hold_over_two_clusters(start_cluster):
    clusters = [start_cluster(), start_cluster()]
    for cluster in clusters:
        cluster.wait_until_up()
    paced.enqueue_many([(number,) for number in range(45)])
    for number in range(25):
        for key in "abc":
            note.using(key=key).enqueue([key, number], seconds=0.002)
    wait_for(lambda: completed() == 120)

    keyed = [each for each in marks() if each.name in ("began", "ended")]
    for key in "abc":
        steps = [(each.name, each.label[1]) for each in keyed if each.label[0] == key]
        assert steps == [(name, number) for number in range(25) for name in ("began", "ended")]
    starts = sorted(each.at for each in marks("paced"))
    assert len(starts) == 45
    assert starts[-1] - starts[4] > 1.5  # Two periods, less what a loaded machine may delay the earlier one's mark by.
    assert not [line for cluster in clusters for line in cluster.lines("shift.failed")]
