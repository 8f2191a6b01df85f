"""Queues runs: for a call, and for a schedule's tick."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from django.db import DEFAULT_DB_ALIAS
from django.db.transaction import atomic

from pulling.models.scheduled_pull import ScheduledPull
from pulling.models.sync_run import SyncRun
from pulling.syncs import arguments, checks, turns
from scheduled_actions.batches import joining
from scheduled_actions.durations import Duration, to_seconds
from scheduled_actions.engine import bulk, clock, db, storable

if TYPE_CHECKING:
    from pulling.syncs.sync import Sync


def new_run(sync: "type[Sync]", account: Any, keywords: Mapping[str, Any], *, fetches: bool = True) -> SyncRun:
    """Return a run that is not yet stored, or raise `ValueError`."""
    checks.require_sound(sync, fetches=fetches)
    account = sync.account_for(account)
    checked = arguments.checked(sync, account, keywords, fetches=fetches)
    name = arguments.name_of(checked)
    return SyncRun(sync=sync.dotted_path, account=account, keywords=checked, name=name, due_at=clock.now())


def run(
    sync: "type[Sync]",
    account: Any,
    keywords: Mapping[str, Any],
    *,
    full: bool,
    force: bool,
    priority: int | None,
    delay: Duration | None,
) -> SyncRun:
    if force and not full:
        raise ValueError("force needs full=True: only a full run removes rows.")
    new = new_run(sync, account, keywords)
    new.full, new.forced = bool(full), bool(force)
    new.priority = None if priority is None else storable.check_integer(priority, "priority")
    if seconds := to_seconds(delay or 0, "delay"):
        new.due_at, new.is_delayed = clock.at(clock.time() + seconds), True
    return joining.join(lambda key: _queue(new, key))


def schedule(
    sync: "type[Sync]", account: Any, keywords: Mapping[str, Any], full_every: Duration | None, **options: Any
) -> ScheduledPull:
    like = new_run(sync, account, keywords)
    seconds = None if full_every is None else to_seconds(full_every, "full_every", allow_zero=False)
    with atomic():
        row = ScheduledPull.objects.put(sync, like.name, None, account=like.account, **options)
        if options["replace"] or row.run_options is None:
            row.run_options = {"keywords": like.keywords, "full_every": seconds}
            row.save(update_fields=["run_options"])
    return row


def tick(sync: "type[Sync]", scheduled: ScheduledPull) -> None:
    """Queue a run, unless the last tick's still waits for its turn."""
    options = scheduled.run_options or {}
    new = new_run(sync, scheduled.account, options.get("keywords", {}))
    new.full_every, new.priority = options.get("full_every"), scheduled.priority
    with db.transaction():
        # Under the schedule's lock, so that no run follows its cancellation or its account's removal.
        stands = ScheduledPull.objects.filter(pk=scheduled.pk, generation=scheduled.generation).locked().first()
        if stands and not turns.waiting_with(new).filter(started_at=None, full_every=new.full_every).exists():
            _queue(new)


def _queue(run: SyncRun, batch: int | None = None) -> SyncRun:
    run.batch = batch
    names = ("sync", "account", "keywords", "name", "full", "full_every", "forced", "priority", "due_at", "is_delayed")
    with db.transaction():
        (run.pk,) = bulk.insert(SyncRun, [{name: getattr(run, name) for name in names}], batch=batch)
        run._state.adding, run._state.db = False, DEFAULT_DB_ALIAS
        turns.add_jobs([run], batch=batch, due_at=run.due_at.timestamp() if run.is_delayed else None)
    return run
