"""Units in real clusters: crashes, stale workers, and races between processes."""

import os
import random
import signal
import time

from django.db import transaction

import workflows
from scheduled_actions.models import Job
from tests.site.marks import let_go, marks
from tests.site.models import Write
from tests.site.workflows import Caller, Holder, Listener, Poller, Stuck, Unlucky, notes
from tests.support.cluster import wait_for, wait_for_status
from tests.support.threads import in_threads
from tests.support.vendors import needs_row_locks
from workflows import trigger
from workflows.models import QueuedEvent, TimelineEntry, WorkUnit

RACES = 200


def working(count):
    return wait_for(lambda: marks("working")[count - 1 :])[0].pid


def settled():
    wait_for(lambda: not Job.objects.exists())


def test_a_step_whose_worker_is_killed_runs_again_and_commits_once(start_cluster):
    unit = workflows.start(Stuck())
    trigger("go", "kept")
    start_cluster()
    os.kill(working(1), signal.SIGKILL)
    let_go(f"worker {working(2)}")
    wait_for_status(unit, "completed")
    settled()

    assert (notes("worked"), QueuedEvent.objects.get().type) == (["kept"], "done")


def test_a_call_that_is_lost_with_its_worker_runs_again_with_its_key(start_cluster):
    unit = workflows.start(Unlucky())
    start_cluster()
    wait_for_status(unit, "completed")

    first, second = marks("called")
    assert first.key == second.key


def test_steps_that_hang_or_keep_killing_workers_fail_alone(start_cluster):
    trigger("go", "kept")
    trigger("go", "kept")
    guilty = [workflows.start(Stuck("die")), workflows.start(Stuck())]
    others = [workflows.start(each) for each in (Caller(), Poller(ready_at=1), *[Holder()] * 20)]
    start_cluster(paceline={"HANDLER_TIMEOUT": 2})
    wait_for(lambda: not WorkUnit.objects.live().exists())

    assert "died 5 times" in wait_for_status(guilty[0], "failed").error
    assert "TimeoutError" in wait_for_status(guilty[1], "failed").error
    assert ([unit.event.data for unit in guilty], notes("worked")) == (["kept"] * 2, [])
    assert WorkUnit.objects.filter(status="completed").count() == len(others)


@needs_row_locks
def test_the_step_of_a_stale_worker_is_refused(start_cluster):
    unit = workflows.start(Stuck())
    trigger("go", "kept")
    frozen = start_cluster(paceline={"LEASE": 2})
    stale = working(1)
    frozen.suspend()
    start_cluster(paceline={"LEASE": 2})
    successor = working(2)
    # The stale worker alone goes on, and finishes first: only the fence can stop it.
    let_go(f"worker {stale}")
    os.kill(stale, signal.SIGCONT)
    wait_for(lambda: frozen.lines("step.refused"))
    assert notes("worked") == []
    let_go(f"worker {successor}")
    wait_for_status(unit, "completed")
    settled()

    assert (notes("worked"), QueuedEvent.objects.count()) == (["kept"], 1)


@needs_row_locks
def test_a_cancel_rolls_back_the_step_that_is_running(start_cluster):
    unit = workflows.start(Stuck())
    trigger("go", "kept")
    cluster = start_cluster()
    worker = working(1)
    assert unit.cancel()
    let_go(f"worker {worker}")
    wait_for(lambda: cluster.lines("step.refused"))

    assert (wait_for_status(unit, "cancelled").error, notes("worked"), QueuedEvent.objects.get().data) == (
        "",
        [],
        "kept",
    )


@needs_row_locks
def test_an_open_transaction_holds_up_only_the_unit_that_it_has_locked(start_cluster):
    start_cluster()
    locked, free = workflows.start(Listener("locked", "a", times=2)), workflows.start(Listener("free", "b"))
    for unit in (locked, free):
        wait_for_status(unit, "paused")

    def meanwhile():
        for number in (1, 2):
            trigger("ping", number, key="a")
        trigger("ping", 3, key="b", id="same")
        wait_for_status(free, "completed")

    with transaction.atomic():
        locked.cancel()
        trigger("ping", "never", key="b", id="same")
        in_threads(meanwhile)
        transaction.set_rollback(True)
    wait_for_status(locked, "completed")

    assert (notes("locked"), notes("free")) == ([1, 2], [3])


@needs_row_locks
def test_a_sender_that_has_not_committed_holds_up_nobody(start_cluster):
    start_cluster()

    def meanwhile():
        for send in (lambda key: workflows.start(Listener(key=key)), lambda key: trigger("ping", key=key, id=key)):
            with transaction.atomic():
                for number in range(40):
                    send(str(number))
            wait_for(lambda: not Job.objects.exists(), 20)

    with transaction.atomic():
        workflows.start(Listener(key="0"))
        trigger("ping", key="0", id="0")
        workflows.inform("ping", key="1")
        in_threads(meanwhile)
        assert len(notes("heard")) == 40


def test_concurrent_senders_and_clusters_lose_double_and_reorder_nothing(start_cluster):
    for cluster in (start_cluster(), start_cluster()):
        cluster.wait_until_up()

    def sender():
        ids = [workflows.start(Listener(key, key, times=25), id=key).pk for key in "abcd"]
        for number in range(25):
            with transaction.atomic():
                for key in random.sample("abcd", 4):
                    trigger("ping", number, key=key, id=f"{key}{number}")
        return ids

    first, *others = in_threads(sender, sender, sender)
    settled()

    assert others == [first] * 2
    assert [notes(key) for key in "abcd"] == [list(range(25))] * 4
    assert not QueuedEvent.objects.exists()


def test_an_event_a_timeout_and_a_cancel_have_one_winner(start_cluster):
    for cluster in (start_cluster(), start_cluster()):
        cluster.wait_until_up()
    cancelled, racers = set(), 5

    def race(first):
        chance = random.Random(first)
        for number in range(first, RACES, racers):
            unit = workflows.start(Listener(str(number), str(number), patience=0.01))
            for move in chance.sample(["event", "cancel"], 2):
                time.sleep(chance.random() * 0.04)
                if move == "event":
                    trigger("ping", "event", key=number)
                elif unit.cancel():
                    cancelled.add(str(number))

    in_threads(*(lambda first=first: race(first) for first in range(racers)))
    settled()

    written = list(Write.objects.values_list("name", "value"))
    assert sorted([*cancelled, *(name for name, _ in written)]) == sorted(map(str, range(RACES)))
    assert {unit.state["name"] for unit in WorkUnit.objects.filter(status="cancelled")} == cancelled
    assert TimelineEntry.objects.exclude(outcome="paused").count() == RACES
    taken = [name for name, value in written if value == "event"]
    assert sorted([*taken, *QueuedEvent.objects.values_list("key", flat=True)]) == sorted(map(str, range(RACES)))
