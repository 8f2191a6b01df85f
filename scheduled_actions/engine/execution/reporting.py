"""Tells the tools that watch a site of failures: Sentry, django-q2's error reporters, and the job's span."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress

from logging_json.errors import without_secrets
from scheduled_actions.engine.execution import sentry, tracing

LONGEST_FLUSH = 3.0  # Seconds. A stopping cluster kills a worker that takes five to exit.

error_reporter: Callable[[BaseException], None] | None = None  # Set in a cluster's workers.


def report_failure(code: str | None, error: BaseException, hide: tracing.Hide = str) -> None:
    """Report the error with which a job of this code has failed for good, or one of its hooks has.

    Inside `job_scope`, the code may be None. Call it in the job's own context, and before the error is logged:
    Sentry takes an exception only once.
    """
    tracing.note_error(error, hide)
    if sentry.is_imported() or error_reporter:
        _, masked, _ = without_secrets((type(error), error, error.__traceback__), hide)
        if sentry.is_imported():
            sentry.capture(code, masked)
        if error_reporter:
            error_reporter(masked)


def flush() -> None:
    """Send the events and spans that wait in memory. A forked process exits without running their `atexit` hooks."""
    wanted = {sentry.flush: sentry.is_imported(), tracing.flush: tracing.is_on()}
    threads = [threading.Thread(target=send, daemon=True) for send, is_used in wanted.items() if is_used]
    deadline = time.monotonic() + LONGEST_FLUSH
    with suppress(RuntimeError):  # The process may have no more threads.
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join(max(deadline - time.monotonic(), 0))
