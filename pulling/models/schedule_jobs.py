"""Carries a change of schedules over to the jobs that their ticks have queued."""

from collections import defaultdict
from typing import TYPE_CHECKING

from django.db.models import Q
from django.db.transaction import on_commit

from pulling import turns
from pulling.feed import Feed, feeds
from pulling.models.queued_pull import QueuedPull, stored_request
from pulling.models.schedule_ref import follow_ups_of
from pulling.queueing import handler_call
from pulling.queues import LANES
from scheduled_actions.engine import Job, queue

if TYPE_CHECKING:
    from pulling.models.scheduled_pull import ScheduledPull


def pass_on_priorities(rows: list["ScheduledPull"]) -> None:
    """Give each schedule's priority to its pulls that wait. If it has none, they get their own back."""
    for priority in {row.priority for row in rows}:
        theirs = Job.objects.filter(ref__in=[row.ref for row in rows if row.priority == priority])
        waiting = theirs.exclude(state=Job.State.RUNNING).locked(skip=True)
        if priority is not None:
            _set_priority(list(waiting.only("queue", "state")), priority)
            continue
        by_priority = defaultdict(list)
        for job in waiting.only("queue", "state", "lane", "code", "payload"):
            by_priority[_own_priority(job)].append(job)
        for own, jobs in by_priority.items():
            _set_priority(jobs, own)


def _set_priority(jobs: list[Job], priority: int) -> None:
    queue.rows(jobs).update(priority=priority)
    turns.add({job.queue: priority for job in jobs if job.state == Job.State.HELD})


def _own_priority(job: Job) -> int:
    """Return the priority of a pull's request, or else of its feed. A tick's own job has the default."""
    if job.lane not in LANES:
        return 0
    asked = stored_request(job.code, job.payload).priority
    return int((feeds.find(job.code) or Feed).priority if asked is None else asked)


def cancel(rows: list["ScheduledPull"]) -> None:
    """Cancel these schedules' ticks, pulls and follow-ups."""
    refs = [row.ref for row in rows]
    theirs = Q(ref__in=refs) | follow_ups_of(refs)
    jobs = Job.objects.filter(theirs)
    if call := handler_call.get():  # A handler's own job is marked at once, so that it can add no further page.
        queue.cancel(jobs.filter(pk__in=[job.id for job in call.attempt.jobs]))
    QueuedPull.objects.filter(theirs).cancel()
    queue.cancel(jobs.exclude(lane__in=LANES))

    def cancel_those_added_since() -> None:
        """Until its job is marked as cancelled, each handler may end by queueing another page."""
        while jobs.filter(cancelled=False).exists():
            queue.cancel(jobs)

    on_commit(cancel_those_added_since, robust=True)
