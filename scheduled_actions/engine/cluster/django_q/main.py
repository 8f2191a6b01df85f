"""The process that `qcluster` starts as: it passes on stop signals, logs for the sentinel, and exits with it."""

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
from scheduled_actions.engine import registry
from scheduled_actions.engine.cluster import processes
from scheduled_actions.engine.cluster.django_q.sentinel import run_sentinel
from scheduled_actions.engine.cluster.sentinel_log import SentinelLog
from scheduled_actions.engine.cluster.shared_state import SharedState
from scheduled_actions.engine.db import sessions
from scheduled_actions.engine.execution.interrupts import STOP_SIGNALS
from scheduled_actions.engine.jobs import claiming

log = Logger(__name__)


def run(*, once: bool = False) -> bool:
    """Run a cluster until it is told to stop. Return False if it ended in any other way."""
    identity = uuid.uuid4()
    shared = SharedState(claiming.new_token(), humanize(identity.hex), Conf.WORKERS)
    sessions.configure()
    processes.allow_many_sockets()
    for load in registry.before_fork:
        load()
    gc.freeze()  # The children then share the site's memory, and their collections skip it.
    sentinel_log = SentinelLog()
    sentinel = multiprocessing.get_context("fork").Process(
        target=run_sentinel, args=(identity, shared, sentinel_log), name="sentinel"
    )
    interrupted_at: list[float] = []

    def forced() -> bool:
        """Say whether Ctrl-C was pressed twice. A wrapper may repeat one press, so two within a second are one."""
        return bool(interrupted_at) and interrupted_at[-1] - interrupted_at[0] > 1

    def stop(number: int, _: Any) -> None:
        shared.status.stopping = True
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
        shared.status.stopping = True
    while sentinel.is_alive():
        sentinel_log.write_pending(wait=0.1)
    sentinel_log.write_pending(wait=0)
    if sentinel.exitcode:
        processes.kill_marked(processes.mark_of(shared.cluster))
        if forced():
            log.event("cluster.stopped", "Cluster %s was stopped without waiting", shared.name, level=logging.WARNING)
        else:
            log.event("cluster.failed", "The sentinel exited with code %s", sentinel.exitcode, level=logging.CRITICAL)
    return not sentinel.exitcode
