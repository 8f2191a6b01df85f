"""Runs a feed's `scheduled_requests` for a tick, in a worker, since the dispatcher runs no user code."""

import logging

from logging_json import Logger
from pulling import accounts
from pulling.feed import Feed, feeds
from pulling.models import ScheduledPull
from pulling.queueing import JobTemplate, job_templates
from pulling.schedules import ticks
from scheduled_actions.conf import conf
from scheduled_actions.engine import (
    USER_ERRORS,
    ClaimedJob,
    Job,
    Ref,
    Shift,
    bulk,
    call,
    clock,
    code_paths,
    db,
    describe,
    failures,
    lanes,
    next_try,
    queue,
    report_failure,
)

log = Logger("pulling")


class TickLane(lanes.SerialLane):
    """Asks a feed for a tick's requests. It asks again after a fault of the database; any other loses that tick."""

    name = ticks.TICK_LANE
    brief = True

    def resolve(self, job: ClaimedJob) -> type[Feed]:
        return feeds.get(job.code.partition(code_paths.AND)[0])

    def run(self, shift: Shift, job: ClaimedJob, code: type[Feed]) -> None:
        schedule = ScheduledPull.objects.filter(pk=Ref.parse(job.ref).id)
        batch: list[JobTemplate] = []
        error: BaseException | None = failures.error_from_last_try(job)
        if not error and (row := shift.retry_until_connected(schedule.first)):
            try:
                batch = shift.run_user_code(job, lambda: _ask_feed(code, row), conf().HANDLER_TIMEOUT)
            except USER_ERRORS as failure:
                if failures.is_shortage(failure):
                    raise
                error = failure
        if error and not failures.error_from_last_try(job) and _retry(shift, job, error):
            return

        def record() -> None:
            with db.transaction():
                current, held = schedule.locked().first(), queue.hold(job)
                if queue.finish([job]) and current and current.ref == job.ref and held and not held.cancelled:
                    waiting = Job.objects.by_key().filter(ref=job.ref, plain_state__in=ticks.DUE)
                    behind = set(waiting.values_list("queue", flat=True)) if current.next_at else set()
                    ticks.enqueue_requests(
                        [(current, [template for template in batch if template["queue"] not in behind])]
                    )
                    if not current.next_at:
                        bulk.delete(schedule)
                    elif error or current.error:
                        schedule.update(error=describe(error) if error else "")

        shift.retry_until_connected(record)
        if error:
            text = "%s supplied no requests for this tick"
            report_failure(job.code, error)
            log.event("tick.failed", text, code.dotted_path, level=logging.ERROR, outcome="failure", exc_info=error)
            shift.report_error(error)


def _ask_feed(feed: type[Feed], row: ScheduledPull) -> list[JobTemplate]:
    accounts.act_for(feed.provider, row.account)
    return job_templates(feed, call(feed().scheduled_requests, row) or ())


def _retry(shift: Shift, job: ClaimedJob, error: BaseException) -> bool:
    """Put the tick back if it is to be tried again, and say whether it is."""
    # The feed's own rule is for its requests, whose errors its `when` expects.
    if following := next_try(
        error, Feed.retry, tries=job.tries, by_default=db.is_transient(error), job=job, shift=shift
    ):
        later = {"due_at": clock.time() + following.wait, "tries": job.tries + following.uses_a_try}
        shift.retry_until_connected(lambda: queue.requeue(job, **later))
    return following is not None
