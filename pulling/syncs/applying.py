"""Writes records that came by another way than a run, such as a webhook."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from django.db.transaction import atomic

from pulling.models.sync_run import SyncRun
from pulling.syncs import arguments, rejections, starting
from pulling.syncs.writing import Writer
from scheduled_actions.engine import clock

if TYPE_CHECKING:
    from pulling.syncs.sync import Sync


def apply(sync: "type[Sync]", records: Any, account: Any, keywords: Mapping[str, Any]) -> SyncRun:
    if isinstance(records, str | bytes) or not isinstance(records, Iterable):
        raise ValueError(f"records must be a list of records, or one dict, not a {type(records).__name__}.")
    run = starting.new_run(sync, account, keywords, fetches=False)
    run.status, run.stage, run.started_at = SyncRun.Status.COMPLETED, SyncRun.Stage.DONE, clock.now()
    scope = arguments.scope_of(sync, run.account, run.keywords)
    # It locks all its rows, so that a run cannot remove one that has just been found to be unchanged.
    writer = Writer(arguments.bound(sync, run.account, run.keywords), scope, lock=True, spare_all=True)
    with atomic():
        changes = writer.write([records] if isinstance(records, Mapping) else list(records))
        rejections.add_up(run, changes)
        rejections.supersede(rejections.waiting(writer.table, scope), changes)
        run.ended_at = clock.now()
        if changes.rejections:
            run.save()
            rejections.keep(run, writer.table, scope, changes.rejections)
    return run
