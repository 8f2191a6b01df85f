"""The one decision on what follows a failed try, in every lane."""

import errno
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

from scheduled_actions.engine import db
from scheduled_actions.engine.errors import StopReason, WorkerLost
from scheduled_actions.engine.execution.retry import Retry

if TYPE_CHECKING:
    from scheduled_actions.engine.execution.shift import Shift
    from scheduled_actions.engine.jobs.queue import ClaimedJob
    from scheduled_actions.engine.models import Job

MOST_CRASHES = 5  # A job whose worker has died this often is failed, and not run again.
ALONE_FROM_CRASHES = MOST_CRASHES - 1  # Further deaths count only if the job was running alone.
AFTER_A_SHORTAGE = 5.0
SHORTAGE_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EMFILE, errno.ENFILE, errno.ENOBUFS)


class NextTry(NamedTuple):
    wait: float
    uses_a_try: bool


def next_try(
    error: BaseException,
    rule: Retry | Callable[[], Retry] | None,
    *,
    tries: int,
    by_default: bool = True,
    repeatable: bool = True,
    job: "ClaimedJob | None" = None,
    shift: "Shift | None" = None,
) -> NextTry | None:
    """Say when to try again, or return None if the work has failed for good.

    `tries` counts the failed tries before this one. `by_default` is the answer for a rule that has no `when`.
    `rule` may be a function that loads the rule, for one whose loading imports user code.

    After a shortage, work that is `repeatable` (safe to run again) is tried again whatever its rule, and uses no try.

    Given the `job`, one that keeps killing its workers is not tried again. Given its `shift` too, the rule is loaded
    and its `when` is run under a deadline; if either hangs or raises, that is logged and there is no further try.
    Leave `shift` out in code that already runs under a deadline, such as a handler thread's.
    """
    if repeatable and is_shortage(error):
        return NextTry(AFTER_A_SHORTAGE, uses_a_try=False)
    if rule is None or (job and _keeps_killing_workers(job)):
        return None

    def ask_the_rule() -> float | None:
        return (rule if isinstance(rule, Retry) else rule()).next_wait(error, tries + 1, by_default=by_default)

    runs_user_code = not isinstance(rule, Retry) or rule.when is not None
    wait = shift.call_hook(job, ask_the_rule) if shift and job and runs_user_code else ask_the_rule()
    return None if wait is None else NextTry(wait, uses_a_try=True)


def is_shortage(error: BaseException) -> bool:
    """Say whether an error, or the one it was raised from, is for want of the database, disk, files or threads."""
    return any(
        db.is_transient(each)
        or (isinstance(each, OSError) and each.errno in SHORTAGE_ERRNOS)
        or (type(each) is RuntimeError and each.args == ("can't start new thread",))
        for each in (error, error.__cause__ or error)
    )


def needs_the_cluster_alone(job: "ClaimedJob | Job") -> bool:
    """Say whether a job has so often died with its whole cluster that it may be the cause, as by using all memory."""
    return job.stop_reason == StopReason.CLUSTER_LOST and job.crashes >= ALONE_FROM_CRASHES


def error_from_last_try(job: "ClaimedJob") -> Exception | None:
    """Return the error to record instead of running a job that hung or that keeps killing its workers."""
    if job.stop_reason == StopReason.TIMED_OUT:
        return TimeoutError("It ran past its deadline, and its worker was replaced.")
    if _keeps_killing_workers(job):
        return WorkerLost(f"Its worker died {job.crashes} times while running it.")
    return None


def may_call_failure_hooks(job: "ClaimedJob") -> bool:
    """Say whether to run the user's `on_error` or the like. If a worker died even at that, it may be the cause."""
    return job.crashes <= MOST_CRASHES


def _keeps_killing_workers(job: "ClaimedJob") -> bool:
    return job.crashes >= MOST_CRASHES
