"""Takes back the jobs of workers that are gone."""

import logging
from collections import defaultdict
from collections.abc import Mapping
from functools import partial

from django.db.models import F
from django.db.transaction import on_commit

from logging_json import Logger
from scheduled_actions.engine.db import transaction
from scheduled_actions.engine.errors import StopReason, WorkerLost
from scheduled_actions.engine.execution import failures, lanes
from scheduled_actions.engine.execution.reporting import report_failure
from scheduled_actions.engine.execution.scope import in_own_context
from scheduled_actions.engine.jobs import queue
from scheduled_actions.engine.models import Job, JobQuerySet

log = Logger(__name__)


def rescue(jobs: JobQuerySet, in_user_code: Mapping[int, StopReason] | None = None) -> None:
    """Return a worker's running jobs to the queue with a crash on their record, skipping any that are still locked.

    `in_user_code` names the jobs whose code the worker was running, each with its reason for stopping that code, if it
    had one. The crash counts against those with a reason; failing that, against all named; failing that, against all.
    """
    _rescue(jobs, in_user_code or {}, StopReason.CRASHED)


def rescue_from_lost_cluster(jobs: JobQuerySet) -> None:
    """Do the same for all the running jobs of a cluster that has died as a whole."""
    _rescue(jobs, {}, StopReason.CLUSTER_LOST)


def _rescue(jobs: JobQuerySet, suspects: Mapping[int, StopReason], cause: StopReason) -> None:
    with transaction():
        found = list(jobs.locked(skip=True).order_by("pk"))
        blamed = _blamed(found, suspects, cause)
        for job in found:
            job.stop_reason = suspects.get(job.pk) or cause
            job.crashes += job.pk in blamed
        hopeless = [job for job in found if job.crashes >= lanes.DISCARD_AT_CRASHES and job.pk in blamed]
        queue.discard(hopeless, lanes.FAILED)
        for job in hopeless:
            on_commit(partial(in_own_context, report_failure, job.code, WorkerLost(lanes.TOO_MANY_CRASHES)))
        groups = defaultdict(list)
        for lane, group in queue.by_lane(job for job in found if job not in hopeless):
            for job in lane.rescued(group):
                groups[job.stop_reason, int(job.pk in blamed)].append(job)
        for (stop_reason, blame), group in groups.items():
            queue.put_back(group, stop_reason=stop_reason, crashes=F("crashes") + blame)
    if found:
        log.event("jobs.rescued", "Rescued %d jobs of a worker that is gone", len(found), level=logging.WARNING)


def _blamed(jobs: list[Job], suspects: Mapping[int, StopReason], cause: StopReason) -> set[int]:
    """Return the ids of the jobs that this death counts against. One that would fail a job counts if it was alone."""
    if stopped := {pk for pk, stop_reason in suspects.items() if stop_reason}:
        return stopped
    candidates = [job for job in jobs if job.pk in suspects or not suspects]
    # Jobs that share a key are one piece of work.
    was_alone = len(suspects or {job.key or job.pk for job in jobs}) == 1
    if cause == StopReason.CLUSTER_LOST:
        was_alone = was_alone and any(map(failures.needs_the_cluster_alone, jobs))
    return {job.pk for job in candidates if was_alone or job.crashes < failures.ALONE_FROM_CRASHES}
