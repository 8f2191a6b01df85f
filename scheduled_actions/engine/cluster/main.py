"""The process that `qcluster` starts as: it passes on stop signals, and exits as the sentinel does."""

import gc
import logging
import multiprocessing
import signal
import time
import uuid
from typing import Any

from django_q.conf import Conf
from django_q.humanhash import humanize

from logging_json import Logger
from scheduled_actions.engine import claiming, membership
from scheduled_actions.engine.cluster import connections, processes
from scheduled_actions.engine.cluster.board import Board
from scheduled_actions.engine.cluster.django_q import run_sentinel
from scheduled_actions.engine.interrupts import STOP_SIGNALS

log = Logger(__name__)


def run(*, once: bool = False) -> bool:
    """Run a cluster until it is told to stop. Return False if it ended in any other way."""
    identity = uuid.uuid4()
    board = Board(claiming.new_token(), humanize(identity.hex), Conf.WORKERS)
    connections.configure()
    processes.allow_many_sockets()
    for load in membership.before_forks:
        load()
    gc.freeze()  # The children then share the site's memory, and their collections skip it.
    sentinel = multiprocessing.get_context("fork").Process(target=run_sentinel, args=(identity, board), name="sentinel")
    interrupted_at: list[float] = []

    def forced() -> bool:
        """A second Ctrl-C does not wait. One that a wrapper passes on at once is still the first."""
        return bool(interrupted_at) and interrupted_at[-1] - interrupted_at[0] > 1

    def stop(number: int, _: Any) -> None:
        board.state.stopping = True
        if number == signal.SIGINT:
            interrupted_at.append(time.monotonic())
            if forced():
                sentinel.kill()

    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    sentinel.start()
    for number in STOP_SIGNALS:
        signal.signal(number, stop)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    if once:
        board.state.stopping = True
    while sentinel.is_alive():
        sentinel.join(0.25)
    if sentinel.exitcode:
        processes.kill_offspring(processes.mark_of(board.cluster))
        if forced():
            log.event("cluster.stopped", "Cluster %s was stopped without waiting", board.name, level=logging.WARNING)
        else:
            log.event("cluster.failed", "The sentinel exited with code %s", sentinel.exitcode, level=logging.CRITICAL)
    return not sentinel.exitcode
