"""How the runs of one sync, account and set of keywords take turns, merge and end.

A run has one job from its start to its end. It is ready when the lane has something to do for the run, and otherwise
waits to be woken. Locks are taken in this order: the state, runs by id, their jobs.
"""

import logging
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from django.db.models import Q
from django.db.transaction import atomic

from logging_json import Logger
from pulling.feed import feeds
from pulling.models.queued_pull import QueuedPull
from pulling.models.sync_run import LANE, SyncRun, SyncRunQuerySet
from pulling.models.sync_state import SyncState
from pulling.syncs.progress import Progress
from scheduled_actions.batches import joining, stopping
from scheduled_actions.engine import Job, bulk, clock, db, lanes, members, queue, waking

log = Logger("pulling")
Status = SyncRun.Status
ENDED = "ended"  # The reason that the lane is given for the jobs that `end` discards.
OUTCOMES: dict[str, str] = {Status.COMPLETED: members.SUCCEEDED, Status.FAILED: members.FAILED}


def add_jobs(runs: Sequence[SyncRun], *, due_at: float | None = None, batch: int | None = None) -> None:
    rows = [{"code": run.sync, "ref": run.job_ref, "priority": run.priority or 0} for run in runs]
    queue.enqueue(LANE, rows, due_at=due_at, batch=batch)


def wake(*runs: SyncRun) -> None:
    """Have the lane look at locked runs. If a job is claimed, the lane has yet to lock its run, and will see."""
    if not runs:
        return
    waiting = Job.objects.by_key().filter(ref__in=[run.job_ref for run in runs], plain_state=Job.State.WAITING)
    if waiting.update(state=Job.State.READY, wake_at=None, due_at=clock.now()):
        waking.wake(LANE)


def lock_state(run: SyncRun, *, create: bool = False) -> Any:
    key = run.sync_names, run.account or "", run.name
    if not (found := _lock_found(SyncState, _find_states(*key))) and create:
        new = SyncState(sync=run.sync_names[0], account=run.account or "", name=run.name)
        SyncState.objects.bulk_create([new], ignore_conflicts=True)
        found = _lock_found(SyncState, _find_states(*key))
    return found[0] if found else None


def find_run(pk: int) -> SyncRun | None:
    return next(iter(_by_id([pk], model=SyncRun, lock=False)), None)


def lock_runs(ids: list[int]) -> list[SyncRun]:
    return _by_id(ids, model=SyncRun, lock=True)


def alike(run: SyncRun, *statuses: str) -> SyncRunQuerySet:
    """Return the other runs of the same sync, account and keywords."""
    return _alike(*_place_of(run), statuses)


def waiting_with(run: SyncRun) -> SyncRunQuerySet:
    return _waiting_with(*_place_of(run), clock.now())


def take_turn(run: SyncRun) -> bool:
    """Start a locked run whose state is locked, unless another is running. Those that wait with it merge into it."""
    others = [each.status for each in _statuses_of_others(*_place_of(run))]
    if Status.RUNNING in others:
        if run.is_delayed:  # The clock of the process that is to wake it may be a little behind.
            SyncRun.objects.filter(pk=run.pk).update(is_delayed=False)
        return False
    run.status = Status.RUNNING
    if run.started_at:  # It is being retried, and has its own place to go on from.
        SyncRun.objects.filter(merged_into=run.pk).update(status=run.status)
        return True
    run.started_at = clock.now()
    if others and (waiting := _lock(waiting_with(run).filter(started_at=None))):
        merged, usual = [run, *waiting], feeds.get(run.sync).priority
        run.full, run.forced = any(each.full for each in merged), any(each.forced for each in merged)
        run.full_every = min((each.full_every for each in merged if each.full_every), default=None)
        if any(each.priority is not None for each in merged):
            run.priority = min(usual if each.priority is None else each.priority for each in merged)
        if any(keys := {each.batch for each in merged}):
            run.batch = members.key_for(members.callers_of(keys))
            SyncRun.objects.filter(pk=run.pk).update(batch=run.batch)
        joined = {"merged_into": run.pk, "status": run.status, "started_at": run.started_at}
        bulk.update(SyncRun, [{"id": each.pk} | joined for each in waiting])
    return True


def end(run: SyncRun, status: str, error: str = "") -> None:
    """End a locked run whose state is locked, with those that merged into it, and give the next its turn."""
    was_running = run.status == Status.RUNNING
    run.status, run.error, run.ended_at = status, error, clock.now()
    names = ("status", "stage", "error", "ended_at", "full", "needs_force", *SyncRun.COUNTS)
    runs = [run, *_merged_into(run.pk)]
    bulk.update(SyncRun, [{"id": each.pk} | {name: getattr(run, name) for name in names} for each in runs])
    for first in range(0, len(runs), queue.BATCH):
        jobs = _find_jobs([each.job_ref for each in runs[first : first + queue.BATCH]])
        queue.discard(_lock_found(Job, jobs), ENDED, OUTCOMES.get(status), error)
    if was_running and status != Status.COMPLETED:
        QueuedPull.objects.filter(ref=run.page_ref).cancel()
    if status == Status.FAILED:
        _state_of(run).update(failed_run=run.pk)
    wake(*_lock_found(SyncRun, sorted(_find_waiting(*_place_of(run), clock.now()))[:1]))
    counts = ", ".join(f"{count} {name}" for name, count in run.counts.items())
    log.event(
        "sync.ended",
        "%s: %s, with %s",
        run,
        status,
        counts + (error and f". {error}"),
        level=logging.ERROR if status == Status.FAILED else logging.WARNING if run.rejected else logging.INFO,
        outcome="success" if status == Status.COMPLETED else "failure",
        duration=run.ended_at - (run.started_at or run.ended_at),
    )


def cancel(run: SyncRun, status: str = lanes.CANCELLED, error: str = "") -> bool:
    with atomic():
        if (leader := _lock_leader(run)) is None or leader.status not in SyncRun.GOING:
            return False
        end(leader, status, error)
    return True


def cancel_for_batch(run: SyncRun) -> None:
    """Cancel a batch's member, unless it has merged with a run that is still wanted: then it only leaves the batch."""
    with atomic():
        if (leader := _lock_leader(run)) is None or leader.status not in SyncRun.GOING:
            return
        if joining.sort_callers(members.callers_of([leader.batch]))[0]:
            stopping.leave(queue.rows(Job.objects.filter(ref=run.job_ref).only("pk")))
            wake(leader)  # Its job may have been put off, as one that was about to be cancelled.
        else:
            end(leader, Status.CANCELLED)


def retry(run: SyncRun) -> bool:
    with atomic():
        if (leader := _lock_leader(run)) is None or not leader.can_be_retried:
            return False
        progress = Progress.of(leader)
        progress.failure, progress.http_status, progress.rewritten_to = "", None, 0 if leader.rejected else None
        progress.is_reported = False
        progress.save(leader)
        runs = [leader, *_merged_into(leader.pk)]
        anew = {"status": Status.QUEUED, "error": "", "needs_force": False, "ended_at": None, "due_at": clock.now()}
        bulk.update(SyncRun, [{"id": each.pk} | anew for each in runs])
        joining.join(lambda key: _add_job_again(leader, key))
        add_jobs(runs[1:])
        _state_of(leader).filter(failed_run=leader.pk).update(failed_run=None)
    return True


def _add_job_again(run: SyncRun, batch: int | None) -> None:
    if batch != run.batch:
        SyncRun.objects.filter(pk=run.pk).update(batch=batch)
    add_jobs([run], batch=batch)


def force_once(run: SyncRun) -> SyncRun | None:
    """Queue the forced run that this one needs, unless that has been done. It serves the others like it too."""
    with atomic():
        if (leader := _lock_leader(run)) is None or not leader.needs_force:
            return None
        if not feeds.find(leader.sync):
            raise ValueError(f"{leader} cannot be forced: its sync's code is missing.")
        served = _lock(_with_same_state(*_place_of(leader)[1:], [Status.FAILED]).filter(needs_force=True))
        bulk.update(SyncRun, [{"id": each.pk, "needs_force": False} for each in served])
        return leader.force()


def _lock_leader(run: SyncRun) -> SyncRun | None:
    """Lock the run that does this one's work, which is mostly itself, and its state."""
    # Made if need be: without its lock, the first run to begin could merge with one that is being cancelled.
    lock_state(run, create=SyncRun.objects.filter(pk=run.pk).exists())
    while (found := SyncRun.objects.filter(pk=run.merged_into or run.pk).locked().first()) and found.merged_into:
        run = found
    return found


def _state_of(run: SyncRun) -> Any:
    return _states(run.sync_names, run.account or "", run.name)


def _states(syncs: list[str], account: str, name: str) -> Any:
    return SyncState.objects.filter(sync__in=syncs, account=account, name=name)


def _place_of(run: SyncRun) -> tuple[int, list[str], str | None, str]:
    return run.pk or 0, run.sync_names, run.account, run.name


def _with_same_state(syncs: list[str], account: str | None, name: str, statuses: Sequence[str]) -> SyncRunQuerySet:
    return SyncRun.objects.filter(status__in=statuses, account=account, sync__in=syncs, name=name)


def _alike(pk: int, syncs: list[str], account: str | None, name: str, statuses: Sequence[str]) -> SyncRunQuerySet:
    return _with_same_state(syncs, account, name, statuses).filter(merged_into=None).exclude(pk=pk)


def _waiting_with(pk: int, syncs: list[str], account: str | None, name: str, now: datetime) -> SyncRunQuerySet:
    return _alike(pk, syncs, account, name, [Status.QUEUED]).filter(Q(is_delayed=False) | Q(due_at__lte=now))


_find_states = db.built_once("id")(_states)
_find_waiting = db.built_once("id")(_waiting_with)


@db.built_once("status")
def _statuses_of_others(pk: int, syncs: list[str], account: str | None, name: str) -> Any:
    return _alike(pk, syncs, account, name, SyncRun.GOING).distinct()


@db.built_once("id")
def _find_jobs(refs: list[str]) -> Any:
    return Job.objects.filter(ref__in=refs)


@db.built_once()
def _merged_into(pk: int) -> Any:
    return SyncRun.objects.filter(merged_into=pk)


@db.built_once()
def _by_id(ids: list[int], *, model: Any, lock: bool) -> Any:
    rows = model.objects.filter(pk__in=ids).order_by("pk")
    return rows.locked() if lock else rows


def _lock(rows: Any) -> list[Any]:
    return _lock_found(rows.model, rows.values_list("pk"))


def _lock_found(model: Any, found: Iterable[tuple[int]]) -> list[Any]:
    """Lock rows by their ids. On MySQL a search that locks would wait for every row that a caller has yet to commit."""
    ids = sorted(pk for (pk,) in found)
    batches = (ids[first : first + queue.BATCH] for first in range(0, len(ids), queue.BATCH))
    return [row for batch in batches for row in _by_id(batch, model=model, lock=True)]
