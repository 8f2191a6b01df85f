"""What a child process of the cluster knows about itself."""

import signal
from contextvars import Context, copy_context
from dataclasses import dataclass, field

from scheduled_actions.engine.cluster import processes
from scheduled_actions.engine.cluster.abandoned_threads import AbandonedThreads
from scheduled_actions.engine.cluster.connections import Watchdog
from scheduled_actions.engine.cluster.shared_state import SharedState, WorkerState
from scheduled_actions.engine.cluster.stalls import StallMonitor
from scheduled_actions.engine.execution import interrupts
from scheduled_actions.engine.jobs import waking


@dataclass
class ChildProcess:
    shared: SharedState
    watchdog: Watchdog
    worker: WorkerState | None
    shift_context: Context = field(default_factory=copy_context)  # Which the site's own tasks cannot change.
    needs_replacing: bool = False  # Set when code was interrupted: it may have left locks held or data half changed.


_current: ChildProcess | None = None


def current() -> ChildProcess:
    assert _current, "This runs only inside qcluster."
    return _current


def set_up(shared: SharedState, sentinel: int, worker: WorkerState | None) -> None:
    """Set up a newly forked child."""
    global _current
    processes.die_with_parent()
    interrupts.ignore_stop_signals()
    signal.signal(interrupts.SIGNAL, interrupts.on_signal)
    watchdog = Watchdog(shared, sentinel, worker)
    checks = [StallMonitor(watchdog, worker).check]
    if worker:
        checks.append(AbandonedThreads(watchdog, worker).check)
    watchdog.start(checks)
    _current = ChildProcess(shared, watchdog, worker)
    waking.wake_own_workers = shared.wake_lane
