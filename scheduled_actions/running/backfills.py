"""Keeps a long backfill out of admission's queries, which read every job that has an instance's key.

Only its first runs are HELD under that key. The others wait with no time set, under the negated key, and follow as
those before them start or are discarded.
"""

from collections.abc import Iterable

from django.db.models import F

from scheduled_actions.engine import queue
from scheduled_actions.models import ActionInstance, Job
from scheduled_actions.running import instance_code
from scheduled_actions.running.payload import ExecutionPayload

MOST_HELD = 50


def hold_more(gone: Iterable[Job]) -> None:
    """Hold the next runs of any backfills among these jobs, which are no longer held themselves."""
    members = [job for job in gone if job.batch and job.key]
    for batch, key in {(job.batch, abs(job.key or 0)) for job in members if ExecutionPayload.read(job.payload).in_turn}:
        # At least one: the runs that are counted may be another backfill's, or be being cancelled by someone else.
        room = max(MOST_HELD - Job.objects.filter(key=key).count(), 1)
        # Negating the column keeps the search on the batch's index, which is in order.
        later = Job.objects.alias(instance=-F("key")).filter(batch=batch, instance=key).order_by("batch", "pk")
        if jobs := list(later.locked(skip=True)[:room]):
            queue.rows(jobs).update(state=Job.State.HELD, key=key)
            if instance := ActionInstance.objects.filter(pk=key).first():  # An edit of it has passed over them.
                instance_code.update_jobs(instance, jobs)
