"""How running code ends badly, and how that is written down."""

import asyncio
import traceback

from django.db import models

from scheduled_actions.engine.storable import as_text


class StopReason(models.IntegerChoices):
    """Why a job's last try was cut short."""

    NONE = 0
    CRASHED = 1
    TIMED_OUT = 2
    CANCELLED = 3
    LOST_CLAIM = 4
    CLUSTER_LOST = 5


class Interrupted(KeyboardInterrupt):
    """Raised inside running code to stop it. As a `KeyboardInterrupt`, it makes psycopg cancel its query."""

    def __init__(self, stop_reason: StopReason) -> None:
        super().__init__(stop_reason.label)
        self.stop_reason = stop_reason


# What user code may raise, short of a person's own Ctrl-C.
USER_ERRORS = (Exception, SystemExit, GeneratorExit, asyncio.CancelledError, Interrupted)


class WorkerLost(Exception):
    """The worker died, or lost touch with the database, while it held the job."""

    def __init__(self, message: str = "The worker died or was cut off while it held this job.") -> None:
        super().__init__(message)


class ClaimLost(Exception):
    """The job is no longer this worker's. Raised to roll back the transaction that would have finished it."""


class CodeMissing(LookupError):
    """A stored row names code that this process does not have."""


def describe(error: BaseException, *, with_traceback: bool = True) -> str:
    """Return an error's summary line and traceback, fit to be stored."""
    summary = "".join(traceback.format_exception_only(error)).strip()
    if not with_traceback or (error.__traceback__ is None and error.__cause__ is None):
        return as_text(summary)
    return as_text(f"{summary}\n\n{''.join(traceback.format_exception(error))}")
