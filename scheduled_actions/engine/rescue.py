"""Takes back the jobs of workers that are gone."""

import logging
from collections import defaultdict
from collections.abc import Mapping

from django.db.models import F

from logging_json import Logger
from scheduled_actions.engine import lanes, queue
from scheduled_actions.engine.db import transaction
from scheduled_actions.engine.errors import Verdict
from scheduled_actions.engine.models import JobQuerySet

log = Logger(__name__)


def rescue(jobs: JobQuerySet, in_user_code: Mapping[int, Verdict] | None = None) -> None:
    """Return running jobs to the queue with a crash on their record, skipping any that are still locked.

    `in_user_code` names the jobs whose code the worker was running, each with the verdict that it had on it. Those
    with a verdict, or else all of those, take the blame; with none named, every job does.
    """
    suspects = in_user_code or {}
    with transaction():
        found = list(jobs.locked(skip=True).order_by("pk"))
        blamed = {pk for pk, verdict in suspects.items() if verdict} or set(suspects) or {job.pk for job in found}
        for job in found:
            job.verdict = suspects.get(job.pk) or Verdict.CRASHED
        hopeless = [job for job in found if job.crashes + 1 >= lanes.HOPELESS and job.pk in blamed]
        queue.discard(hopeless, lanes.FAILED)
        groups = defaultdict(list)
        for lane, group in queue.by_lane(job for job in found if job not in hopeless):
            for job in lane.rescued(group):
                groups[job.verdict, int(job.pk in blamed)].append(job)
        for (verdict, blame), group in groups.items():
            queue.put_back(group, verdict=verdict, crashes=F("crashes") + blame)
    if found:
        log.event("jobs.rescued", "Rescued %d jobs of a worker that is gone", len(found), level=logging.WARNING)
