"""Batches as people read them, and what an operator can do to them."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from logging_json.masking import mask
from scheduled_actions.engine import code_paths, queue
from scheduled_actions.models import Batch, FailedMember, Job
from scheduled_actions.operating import words
from scheduled_actions.operating.records import values_of
from scheduled_actions.operating.verbs import Verb

SAMPLE = 1000  # The pending members that are looked at to say what a batch waits for.
MOST_WAITS = 5

CANCEL = Verb(
    "cancel",
    "Cancel",
    "Cancelled",
    "scheduled_actions.cancel_batch",
    lambda row: row.status == Batch.Status.RUNNING,
    "Members that wait will not start, running ones are stopped partway, and the batch's callback is not called.",
)
RETRY = Verb(
    "retry",
    "Retry callback",
    "Queued the callback of",
    "scheduled_actions.retry_batch",
    lambda row: row.can_be_retried,
    "The callback is called again. Members are not run again.",
)


def share_done(batch: Batch) -> float:
    return 1 - batch.pending / batch.total if batch.total else 1


def counts_of(batch: Batch) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in batch.counts.items() if count) or "No members"


def remark_on(batch: Batch) -> str:
    if batch.error:
        return "its callback failed"
    if batch.ended_at is None and batch.is_stopped and batch.pending:
        return "stopping its members"
    if batch.ended_at is None and batch.then and not batch.pending and batch.status != Batch.Status.CANCELLED:
        return "its callback is due"
    return "timed out" if batch.timed_out else ""


def waits_of(batch: Batch, explain: Callable[[list[Job]], Mapping[int, str | None]]) -> list[str]:
    """Name its pending members by their code and account, with what the first of each kind waits for.

    `explain` is a `Report.waits`.
    """
    kinds: Counter[tuple[str, str, int]] = Counter()
    firsts: dict[tuple[str, str, int], Job] = {}
    for lane, jobs in queue.by_lane(batch.member_jobs().defer("payload", "context", "error")[:SAMPLE]):
        accounts = lane.accounts_of(jobs)
        for job in jobs:
            whose = f" for account {accounts[job.pk]}" if accounts.get(job.pk) else ""
            kinds[kind := (f"{words.short(code_paths.name_in(job.code))}{whose}", job.queue, job.state)] += 1
            firsts.setdefault(kind, job)
    commonest = kinds.most_common(MOST_WAITS)
    causes = explain([firsts[kind] for kind, _ in commonest])
    waits = [f"{count:,} of {kind[0]}, {_state(causes[firsts[kind].pk])}" for kind, count in commonest]
    rest = batch.pending - sum(count for _, count in commonest)
    return [*waits, f"{rest:,} more"] if waits and rest > 0 else waits


def _state(cause: str | None) -> str:
    return f"waiting for {cause.removesuffix('.')}" if cause else "running"


def batch_record(batch: Batch) -> dict[str, Any]:
    plain = values_of(batch, "then", "timed_out", "started_at", "timeout_at", "ended_at")
    return {"id": batch.pk, "name": batch.name, "status": batch.status, **batch.counts, **plain} | {
        "error": mask(batch.error)
    }


def failure_record(member: FailedMember) -> dict[str, Any]:
    named = {"job": member.job_id, "code": code_paths.name_in(member.code), "ref": member.ref}
    return named | {"ended_at": member.ended_at, "error": mask(member.error)}
