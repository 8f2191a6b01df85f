"""Gives the columns of a pull's row in `Pull`. A new column gets its value in `_row`."""

from datetime import datetime

from pulling.models.schedule_ref import KIND as SCHEDULE
from pulling.queues import account_in
from pulling.request import Request
from pulling.running.attempt import Result
from scheduled_actions.engine import ClaimedJob, Job, Ref, bulk, clock, lanes


def of_result(result: Result) -> bulk.Values:
    attempt, status = result.attempt, "failed" if result.error else "succeeded"
    job, may_be_retried = attempt.job, bool(result.error) and attempt.is_for_the_feed
    return _row(job, clock.at(job.due_at), attempt.feed.dotted_path, attempt.request, status, may_be_retried, result)


def of_unsent(job: Job, request: Request, status: str, *, may_be_retried: bool) -> bulk.Values:
    """For a pull that was cancelled, expired or given up on."""
    return _row(job, job.due_at, job.code, request, status, may_be_retried, None)


def _row(
    job: ClaimedJob | Job,
    due_at: datetime,
    feed: str,
    request: Request,
    status: str,
    may_be_retried: bool,
    result: Result | None,
) -> bulk.Values:
    first_id, later_ids = job.id, []
    if result and result.attempt.twins:
        first_id, *later_ids = sorted(twin.id for twin in result.attempt.jobs)
    return {
        "job_id": first_id,
        "due_at": due_at,
        "tries": job.tries + (result is not None),
        "size": result and result.size,
        "elapsed": result and result.elapsed,
        "duplicates": len(later_ids),
        "duplicate_ids": f",{','.join(map(str, later_ids))}," if later_ids else "",
        "http_status": result and result.http_status,
        "status": status,
        "feed": feed,
        "account": account_in(job.queue),
        "schedule_id": Ref.parse(job.ref).id if job.ref and Ref.kind_of(job.ref) == SCHEDULE else None,
        "method": request.method,
        "url": request.shown_url,
        "error": result.error_text if result else lanes.TOO_MANY_CRASHES if status == lanes.FAILED else "",
        "payload": job.payload if may_be_retried else "",
    }
