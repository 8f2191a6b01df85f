"""Stops user code on the main thread, by raising `Interrupted` in it from a signal handler."""

import asyncio
import os
import signal
import threading
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from scheduled_actions.engine.errors import Interrupted, Verdict

T = TypeVar("T")
SIGNAL = getattr(signal, "SIGUSR1", signal.SIGTERM)
STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)

_verdict: Callable[[], Verdict] | None = None  # Set while an interrupt may be raised.
_task: asyncio.Task[Any] | None = None


def ignore_stop_signals() -> None:
    """systemd and Ctrl-C signal a whole group; stopping in good order is the sentinel's job. Children still stop."""
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: None)
        signal.siginterrupt(number, False)
    os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))


def on_signal(*_: Any) -> None:
    global _verdict
    if _verdict is None or not (verdict := _verdict()):
        return
    _verdict = None  # Raising once only lets `finally` blocks, and our own, run undisturbed.
    if _task is None:
        raise Interrupted(verdict)
    _task.get_loop().call_soon_threadsafe(_task.cancel)


def interruptible(code: Callable[[], T], verdict: Callable[[], Verdict]) -> T:
    """Run code until it ends or the signal comes with a verdict. Code that swallows the interrupt still raises it."""
    global _verdict
    try:
        try:
            _verdict = verdict
            on_signal()
            result = code()
        finally:
            interrupted, _verdict = _verdict is None, None
    except BaseException as error:
        if isinstance(error, Interrupted) or not interrupted:
            raise
        raise Interrupted(verdict()) from error
    if interrupted:
        raise Interrupted(verdict())
    return result


def is_guarded() -> bool:
    return _verdict is not None and threading.current_thread() is threading.main_thread()


async def stoppable(awaitable: Awaitable[T], guarded: bool) -> T:
    """Await user code. It runs on another thread, which no signal reaches, so an interrupt cancels its task."""
    global _task
    if not guarded:
        return await awaitable
    _task = asyncio.current_task()
    try:
        return await awaitable
    finally:
        _task = None
