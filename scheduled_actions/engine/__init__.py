"""What all work shares: the queue, the clock, shifts, retries and pruning. Apps import only from here."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from scheduled_actions.engine import clock, code_paths, db, limits, registry, storable
    from scheduled_actions.engine.batch_tables import BatchLink, BatchTally, FailedMember
    from scheduled_actions.engine.db import bulk
    from scheduled_actions.engine.db.lookups import InByIndex
    from scheduled_actions.engine.errors import (
        USER_ERRORS,
        ClaimLost,
        CodeMissing,
        Interrupted,
        StopReason,
        WorkerLost,
        describe,
    )
    from scheduled_actions.engine.execution import failures, internal_jobs, interrupts, lanes, tracing
    from scheduled_actions.engine.execution.failures import NextTry, next_try
    from scheduled_actions.engine.execution.reporting import report_failure
    from scheduled_actions.engine.execution.retry import Retry
    from scheduled_actions.engine.execution.scope import in_own_context, job_scope
    from scheduled_actions.engine.execution.shift import HOOK_TRIES, Shift, ThreadWatch, call
    from scheduled_actions.engine.execution.signalling import send_signal
    from scheduled_actions.engine.jobs import claiming, members, pruning, queue, waking
    from scheduled_actions.engine.jobs.awaitable import Awaitable, Ending
    from scheduled_actions.engine.jobs.claiming import Claimant
    from scheduled_actions.engine.jobs.queue import ClaimedJob
    from scheduled_actions.engine.jobs.recurrence import Recurrence
    from scheduled_actions.engine.jobs.refs import Ref
    from scheduled_actions.engine.jobs.timers import Timer
    from scheduled_actions.engine.models import Cluster, Job, JobQuerySet, MissingCode, Throughput
    from scheduled_actions.engine.schema import ExactCharField, ExactJSONField, PrimaryQuerySet, Row, SparseIndex

__all__ = [
    "HOOK_TRIES",
    "USER_ERRORS",
    "Awaitable",
    "BatchLink",
    "BatchTally",
    "ClaimLost",
    "Claimant",
    "ClaimedJob",
    "Cluster",
    "CodeMissing",
    "Ending",
    "ExactCharField",
    "ExactJSONField",
    "FailedMember",
    "InByIndex",
    "Interrupted",
    "Job",
    "JobQuerySet",
    "MissingCode",
    "NextTry",
    "PrimaryQuerySet",
    "Recurrence",
    "Ref",
    "Retry",
    "Row",
    "Shift",
    "SparseIndex",
    "StopReason",
    "ThreadWatch",
    "Throughput",
    "Timer",
    "WorkerLost",
    "bulk",
    "call",
    "claiming",
    "clock",
    "code_paths",
    "db",
    "describe",
    "failures",
    "in_own_context",
    "internal_jobs",
    "interrupts",
    "job_scope",
    "lanes",
    "limits",
    "members",
    "next_try",
    "pruning",
    "queue",
    "registry",
    "report_failure",
    "send_signal",
    "storable",
    "tracing",
    "waking",
]

# Each name is imported when first used: some are needed while Django loads apps, when models cannot be imported yet.
# So a new name goes in three places: above for type checkers, in `__all__`, and here.
_PLACES = {
    "bulk": "db.bulk",
    "claiming": "jobs.claiming",
    "clock": "clock",
    "code_paths": "code_paths",
    "db": "db",
    "failures": "execution.failures",
    "internal_jobs": "execution.internal_jobs",
    "interrupts": "execution.interrupts",
    "lanes": "execution.lanes",
    "limits": "limits",
    "members": "jobs.members",
    "registry": "registry",
    "pruning": "jobs.pruning",
    "queue": "jobs.queue",
    "storable": "storable",
    "tracing": "execution.tracing",
    "waking": "jobs.waking",
    "BatchLink": "batch_tables:BatchLink",
    "BatchTally": "batch_tables:BatchTally",
    "FailedMember": "batch_tables:FailedMember",
    "InByIndex": "db.lookups:InByIndex",
    "USER_ERRORS": "errors:USER_ERRORS",
    "ClaimLost": "errors:ClaimLost",
    "CodeMissing": "errors:CodeMissing",
    "Interrupted": "errors:Interrupted",
    "StopReason": "errors:StopReason",
    "WorkerLost": "errors:WorkerLost",
    "describe": "errors:describe",
    "NextTry": "execution.failures:NextTry",
    "next_try": "execution.failures:next_try",
    "report_failure": "execution.reporting:report_failure",
    "Retry": "execution.retry:Retry",
    "in_own_context": "execution.scope:in_own_context",
    "job_scope": "execution.scope:job_scope",
    "Shift": "execution.shift:Shift",
    "ThreadWatch": "execution.shift:ThreadWatch",
    "call": "execution.shift:call",
    "HOOK_TRIES": "execution.shift:HOOK_TRIES",
    "send_signal": "execution.signalling:send_signal",
    "Awaitable": "jobs.awaitable:Awaitable",
    "Ending": "jobs.awaitable:Ending",
    "Claimant": "jobs.claiming:Claimant",
    "ClaimedJob": "jobs.queue:ClaimedJob",
    "Recurrence": "jobs.recurrence:Recurrence",
    "Ref": "jobs.refs:Ref",
    "Timer": "jobs.timers:Timer",
    "Cluster": "models:Cluster",
    "MissingCode": "models:MissingCode",
    "Throughput": "models:Throughput",
    "Job": "models:Job",
    "JobQuerySet": "models:JobQuerySet",
    "ExactCharField": "schema:ExactCharField",
    "ExactJSONField": "schema:ExactJSONField",
    "PrimaryQuerySet": "schema:PrimaryQuerySet",
    "Row": "schema:Row",
    "SparseIndex": "schema:SparseIndex",
}


def __getattr__(name: str) -> Any:
    if name not in _PLACES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = found = resolve_name(f"{__name__}.{_PLACES[name]}")
    return found
