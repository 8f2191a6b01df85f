"""Records the end of executions whose jobs are discarded: skipped, expired, cancelled or given up on."""

from collections import Counter
from collections.abc import Sequence

from scheduled_actions.engine import StopReason, clock, lanes
from scheduled_actions.jobs import RECOVERY_LANE, TASK_RECOVERY_LANE, execution_id
from scheduled_actions.models import ActionInstance, Execution, Job
from scheduled_actions.running import health, listening
from scheduled_actions.running.payload import ExecutionPayload

REJECTED = "rejected"  # A reason to discard a job, beside the engine's own.
KEY_TAKEN = "key taken"  # And another.
# The status and error of an execution whose job is discarded, by the reason.
NOT_RUN = {
    REJECTED: (Execution.Status.SKIPPED, "A run with the same parameters was queued or running."),
    KEY_TAKEN: (Execution.Status.SKIPPED, "A run with the same key was queued or running."),
    lanes.EXPIRED: (Execution.Status.SKIPPED, "No worker was free within the trigger's grace."),
    lanes.FAILED: (Execution.Status.LOST, lanes.TOO_MANY_CRASHES),
    lanes.CANCELLED: (Execution.Status.CANCELLED, ""),
}


def record_discarded(jobs: list[Job], reason: str) -> None:
    record_not_run([job.ref for job in jobs], reason)
    for job in jobs:
        was_stopped = job.lane in (RECOVERY_LANE, TASK_RECOVERY_LANE) or job.stop_reason == StopReason.CANCELLED
        if reason == lanes.FAILED or was_stopped:  # It had begun, and no worker will end it.
            _tell_later(job, *NOT_RUN[reason])
    if reason == lanes.CANCELLED:  # The run that caused any skips is gone.
        health.forget_skips({job.key for job in jobs if job.key})
    elif reason in (lanes.EXPIRED, lanes.FAILED):
        instances = ActionInstance.objects.lock_available(job.key for job in jobs if job.key)
        if reason == lanes.EXPIRED:
            for key, skipped in Counter(job.key for job in jobs if job.key in instances).items():
                health.count_skips(instances[key], skipped)
        else:
            for job in jobs:
                if job.key in instances:
                    health.record(instances[job.key], execution_id(job.ref), *NOT_RUN[reason])


def record_not_run(refs: Sequence[str | None], reason: str) -> None:
    status, error = NOT_RUN[reason]
    executions = Execution.objects.filter(pk__in=[execution_id(ref) for ref in refs])
    executions.update(status=status, ended_at=clock.now(), **({"error": error} if error else {}))


def _tell_later(job: Job, status: str, error: str) -> None:
    if listening.anyone_listens(ExecutionPayload.read(job.payload), status):
        listening.Notice(execution_id(job.ref), job.tries + 1, job.payload, status, status, error).enqueue(job)
