"""The runs of syncs as people read them."""

from collections.abc import Sequence
from typing import Any

from django.db.models import QuerySet

from logging_json.masking import mask
from pulling.feed import feeds
from pulling.models import QueuedPull, SyncRun, SyncState
from pulling.operating.feeds import of_feed
from pulling.operating.waiting import Holds
from pulling.queues import RESPONSE_LANE
from pulling.syncs.progress import Progress
from pulling.syncs.sync import Sync
from scheduled_actions.operating import words

Status, Stage = SyncRun.Status, SyncRun.Stage
STILL_FAILED = "still failed"
STATUSES = (*Status.values, STILL_FAILED)


def sync_choices() -> list[str]:
    return [path for path in feeds.choices if issubclass(feeds.get(path), Sync)]


def with_status(rows: QuerySet[Any], status: str) -> QuerySet[Any]:
    """A run is *still failed* until a later one of its sync, account and keywords fails or completes."""
    if status == Status.COMPLETED:  # Most are, so the newest are found sooner without the index and a sort.
        return rows.exclude(status__in=[each for each in Status.values if each != status])
    if status != STILL_FAILED:
        return rows.filter(status=status)
    return rows.filter(pk__in=SyncState.objects.filter(failed_run__gt=0).values("failed_run"))


def of_sync(rows: QuerySet[Any], path: str) -> QuerySet[Any]:
    return of_feed(rows, path, "sync")


def by_account_index(rows: QuerySet[Any]) -> QuerySet[Any]:
    """Let a filter by account use the index that begins with the status."""
    return rows.filter(status__in=Status.values)


def prepare(rows: Sequence[Any]) -> None:
    """Give each run its `leader` and its `held_by`.

    The leader has its live counts and its rejected records, and is mostly itself. `held_by` names the provider or
    the account that keeps its next page from being sent.
    """
    leaders = SyncRun.objects.in_bulk([row.merged_into for row in rows if row.merged_into])
    for row in rows:
        row.leader = leaders.get(row.merged_into, row)
    refs = [row.leader.page_ref for row in rows if row.leader.status == Status.RUNNING]
    unsent = QueuedPull.objects.filter(ref__in=refs).exclude(state=QueuedPull.State.RUNNING).exclude(lane=RESPONSE_LANE)
    queues = dict(unsent.values_list("ref", "queue"))
    holds = Holds(queues.values()) if queues else None
    for row in rows:
        queue = queues.get(row.leader.page_ref)
        row.held_by = row.leader.held_by = holds.on(queue) if holds and queue else None


def keywords_of(run: SyncRun) -> str:
    return mask(run.name) if run.keywords else ""


def subject_of(run: SyncRun) -> str:
    """Name what the runs that take turns have in common."""
    details = ", ".join(filter(None, [run.account and f"account {run.account}", keywords_of(run)]))
    return f"{words.short(run.sync)} ({details})" if details else words.short(run.sync)


def kind_of(run: SyncRun) -> str:
    """Whether a run is full is settled when it begins."""
    if run.status == Status.COMPLETED and not run.pages:
        return "applied"
    return "forced" if run.forced else "full" if run.full else "changes only" if run.stage != Stage.NEW else ""


def counts_of(run: SyncRun) -> str:
    records = [f"{count:,} {name}" for name, count in run.counts.items() if count and name != "pages"]
    return ", ".join([words.counted(run.pages, "page"), *records] if run.pages else records)


def activity_of(run: Any) -> str:
    """`run` is the leader of a prepared run."""
    if run.status != Status.RUNNING:
        return ""
    if run.held_by:
        return f"Waits for {run.held_by}"
    return "Writing rejected records" if Progress.of(run).rewritten_to is not None else run.get_stage_display()


def share_done(run: SyncRun) -> float | None:
    """Estimate how much of the list a running run has read, by the rows that it began with or by its first pass."""
    progress = Progress.of(run)
    if run.stage == Stage.READING and progress.rows and progress.passes == 1:
        return min((run.updated + run.unchanged) / progress.rows, 0.99)
    if run.stage == Stage.REREADING and progress.passes == 2:
        return min((run.pages - progress.first_page) / progress.first_page, 0.99)
    return None
