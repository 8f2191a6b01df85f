"""QUEUE, REJECT and REPLACE for tasks that have a key.

Such a task arrives in a lane of its own, where it is admitted in the order of arrival, at once even if it is delayed.
It is then HELD in a queue that is named after its key, so the next in turn is one step in an index, however many wait.
Only the job whose turn it is, the holder, has the key in its `key` column. The transaction that ends the holder passes
the turn on. Admission locks the holder, so that this transaction cannot miss a job that is just being admitted.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime

from scheduled_actions.definitions import Concurrency
from scheduled_actions.engine import Shift, bulk, clock, db, lanes, queue, waking
from scheduled_actions.jobs import KEY_LANE, KEY_QUEUE, TASK_LANE
from scheduled_actions.models import Job, KeyLock
from scheduled_actions.running import discarding
from scheduled_actions.running.payload import ExecutionPayload
from scheduled_actions.store import store

State = Job.State
BATCH = 500
MOST_BUSY_KEYS = 100  # Past so many keys whose holders others have locked, admission waits for them.


class KeyLane(lanes.Lane):
    """Admits the tasks that have arrived. It claims nothing, and runs no user code."""

    name = KEY_LANE
    brief = True

    def serve(self, shift: Shift) -> None:
        while shift.active:
            if shift.retry_until_connected(_admit_arrivals):
                shift.note_progress()
            elif not shift.wait_for_work():
                return

    def discarded(self, jobs: list[Job], reason: str) -> None:
        discarding.record_discarded(jobs, reason)


def pass_turns(keys: Iterable[int | None]) -> None:
    """Make the first held job of each of these keys its holder. They have none: it has ended in this transaction."""
    free = {_queue_of(key): key for key in keys if key is not None}
    while free and (first := store.first_held(list(free))):
        free = {name: free[name] for name in first}
        # One that was cancelled before we locked it is not found, and its key is looked at again.
        found = Job.objects.filter(pk__in=first.values()).order_by("pk").locked().values_list("pk", "queue", "payload")
        turns = [_turn(pk, free.pop(name), ExecutionPayload.read(payload)) for pk, name, payload in found]
        bulk.update(Job, turns)
        for lane in {waking.DISPATCHER if turn["wake_at"] else TASK_LANE for turn in turns}:
            waking.wake(lane)


def _turn(pk: int, key: int, payload: ExecutionPayload) -> bulk.Values:
    slot, now = datetime.fromisoformat(payload.slot), clock.now()
    timing = (
        {"state": int(State.WAITING), "wake_at": slot} if slot > now else {"state": int(State.READY), "wake_at": None}
    )
    return {
        "id": pk,
        "key": key,
        "queue": payload.queue,
        "priority": payload.priority,
        "due_at": max(slot, now),
    } | timing


def _admit_arrivals() -> bool:
    """Admit one batch, and say whether there was any to admit."""
    with db.transaction():
        if not (KeyLock.objects.locked(skip=True).filter(pk=1) or KeyLock.objects.get_or_create(pk=1)[1]):
            return False  # Another cluster is at it.
        arrivals = Job.objects.ready().filter(lane=KEY_LANE, queue="", priority=0).order_by("pk").locked(skip=True)
        busy: set[int] = set()
        last = 0
        # The arrivals of a key whose holder someone else has locked stay where they are, and hold up no others.
        while len(busy) < MOST_BUSY_KEYS and (jobs := list(arrivals.filter(pk__gt=last)[:BATCH])):
            runs = [(job, ExecutionPayload.read(job.payload)) for job in jobs]
            holders, unavailable = _lock_holders({payload.task_key for _, payload in runs} - busy)
            busy |= unavailable
            if runs := [(job, payload) for job, payload in runs if payload.task_key not in busy]:
                _admit(runs, holders)
                return True
            last = jobs[-1].pk
    return False


def _lock_holders(keys: Collection[int]) -> tuple[dict[int, Job], set[int]]:
    """Return the locked holders by key, and the keys whose holders someone else has locked or has just ended."""
    seen = dict(Job.objects.filter(key__in=keys).values_list("pk", "key"))
    holders = {job.key: job for job in Job.objects.filter(pk__in=seen).only("key", "state").locked(skip=True)}
    return holders, set(seen.values()) - holders.keys()


def _admit(runs: list[tuple[Job, ExecutionPayload]], holders: dict[int, Job]) -> None:
    admitted: dict[int, list[Job]] = defaultdict(list)
    rejected, superseded, replacing = [], [], set()
    for job, payload in runs:
        key = payload.task_key
        if payload.concurrency == Concurrency.REJECT and (key in holders or key in admitted):
            rejected.append(job)
            continue
        if payload.concurrency == Concurrency.REPLACE:
            superseded += admitted.pop(key, [])
            replacing.add(key)
        admitted[key].append(job)
    queue.discard(rejected, discarding.KEY_TAKEN)
    queue.discard(superseded, lanes.CANCELLED)
    if replaced := [holders.pop(key) for key in replacing & holders.keys()]:
        names = [_queue_of(job.key) for job in replaced]
        queue.cancel(Job.objects.filter(state=State.HELD, lane=TASK_LANE, queue__in=names))
        queue.cancel(queue.rows(replaced))
        holders |= {job.key or 0: job for job in replaced if job.state == State.RUNNING}  # Until it has stopped.
    held = {"state": int(State.HELD), "lane": TASK_LANE}
    bulk.update(Job, [{"id": job.pk, "queue": _queue_of(key)} | held for key in admitted for job in admitted[key]])
    pass_turns(admitted.keys() - holders.keys())


def _queue_of(key: int | None) -> str:
    return f"{KEY_QUEUE}{key}"
