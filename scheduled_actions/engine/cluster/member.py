"""What a child process of the cluster knows about itself."""

import signal
from dataclasses import dataclass

from scheduled_actions.engine import interrupts, waking
from scheduled_actions.engine.cluster import processes
from scheduled_actions.engine.cluster.board import Board, Slot
from scheduled_actions.engine.cluster.connections import Watchdog


@dataclass
class Member:
    board: Board
    watchdog: Watchdog
    slot: Slot | None
    spent: bool = False  # This worker's code was interrupted, and who knows what state that left: replace it.


_current: Member | None = None


def current() -> Member:
    assert _current, "This runs only inside qcluster."
    return _current


def join(board: Board, sentinel: int, slot: Slot | None) -> None:
    """Set up a newly forked child."""
    global _current
    processes.die_with_parent()
    interrupts.ignore_stop_signals()
    signal.signal(interrupts.SIGNAL, interrupts.on_signal)
    _current = Member(board, Watchdog(board, sentinel, slot), slot)
    waking.rouse_here = board.rouse
