"""Stops user code on the main thread, by raising `Interrupted` in it from a signal handler."""

import asyncio
import os
import signal
import threading
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from scheduled_actions.engine.errors import Interrupted, StopReason

T = TypeVar("T")
SIGNAL = getattr(signal, "SIGUSR1", signal.SIGTERM)
STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)

_stop_reason: Callable[[], StopReason] | None = None  # Set while an interrupt may be raised.
_task: asyncio.Task[Any] | None = None


def ignore_stop_signals() -> None:
    """systemd and Ctrl-C signal every process of the cluster, and running work must not die of that.

    The sentinel hears the same signal, and ends the workers once their work is done. What they fork can be stopped.
    """
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: None)
        signal.siginterrupt(number, False)
    os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))


def on_signal(*_: Any) -> None:
    global _stop_reason
    if _stop_reason is None or not (stop_reason := _stop_reason()):
        return
    _stop_reason = None  # The signal repeats. Raising again would interrupt the code's `finally` blocks, and ours.
    if _task is None:
        raise Interrupted(stop_reason)
    _task.get_loop().call_soon_threadsafe(_task.cancel)


def interruptible(code: Callable[[], T], stop_reason: Callable[[], StopReason]) -> T:
    """Run code until it ends or is signalled to stop. Code that swallows the interrupt still raises it."""
    global _stop_reason
    try:
        try:
            _stop_reason = stop_reason
            on_signal()
            result = code()
        finally:
            interrupted, _stop_reason = _stop_reason is None, None
    except BaseException as error:
        if isinstance(error, Interrupted) or not interrupted:
            raise
        raise Interrupted(stop_reason()) from error
    if interrupted:
        raise Interrupted(stop_reason())
    return result


def is_guarded() -> bool:
    """Say whether the caller runs inside `interruptible`."""
    return _stop_reason is not None and threading.current_thread() is threading.main_thread()


async def stoppable(awaitable: Awaitable[T], guarded: bool) -> T:
    """Await user code. It runs on another thread, which no signal reaches, so an interrupt cancels its task."""
    global _task
    if not guarded:
        return await awaitable
    _task = asyncio.current_task()
    try:
        if _stop_reason is None:  # The interrupt came before there was a task to cancel.
            if asyncio.iscoroutine(awaitable):
                awaitable.close()
            raise asyncio.CancelledError
        return await awaitable
    finally:
        _task = None
