"""Cancels the members of a batch that has been cancelled or has timed out."""

from collections.abc import Sequence

from scheduled_actions.batches import joining
from scheduled_actions.engine import Job, JobQuerySet, db, internal_jobs, members, queue, registry
from scheduled_actions.models import Batch

AT_ONCE = 2000


def stop_some(batch: Batch) -> bool:
    """Cancel some of its members, and say whether there may be more."""
    for key in members.keys_of(batch.pk):
        jobs = Job.objects.filter(batch=key, cancelled=False).order_by("batch", "pk")
        wanting, _ = joining.sort_callers(members.callers_of([key]))
        # A worker counts a job's end by the key that it claimed, so one that goes on running must keep its key.
        jobs = jobs.exclude(state=Job.State.RUNNING) if wanting else jobs
        found = list(jobs.only("lane", "ref")[:AT_ONCE])
        if found and wanting:
            leave(queue.rows(found).exclude(state=Job.State.RUNNING))
        else:
            for lane, group in queue.by_lane(found):
                queue.cancel(queue.rows(lane.cancel_first(group)))
        if len(found) == AT_ONCE:
            return True
    return False


def leave(jobs: JobQuerySet) -> None:
    """Let jobs go on for those who still want them, and count them as cancelled in all other batches."""
    with db.transaction():
        locked: Sequence[Job] = list(jobs.order_by("pk").locked().only("batch"))
        for key in {job.batch for job in locked}:
            alike = [job for job in locked if job.batch == key]
            wanting, stopped = joining.sort_callers(members.callers_of([key]))
            left = members.batches_of(stopped) - members.batches_of(wanting)
            queue.rows(alike).update(batch=members.key_for(wanting))
            members.tallies({pk: {members.PENDING: -len(alike), members.CANCELLED: len(alike)} for pk in left}).run()


@registry.internal_job("stop-batch-members")
def stop_latecomers(batch: int) -> None:
    """Cancel what has joined a batch since it was stopped."""
    if (row := Batch.objects.filter(pk=batch).first()) and stop_some(row):
        internal_jobs.later(stop_latecomers, batch=batch)
