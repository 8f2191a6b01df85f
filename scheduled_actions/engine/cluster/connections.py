"""How a cluster's processes hold database connections: few, long-lived, and never silently dead."""

import logging
import os
import socket
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from django.db import DEFAULT_DB_ALIAS, connections, reset_queries
from django.db.backends.signals import connection_created

from logging_json import Logger
from scheduled_actions.conf import conf
from scheduled_actions.engine import db
from scheduled_actions.engine.cluster.shared_state import SharedState, WorkerState
from scheduled_actions.engine.db import sessions
from scheduled_actions.engine.execution.failures import is_shortage

T = TypeVar("T")
log = Logger(__name__)
TICK = 0.25
LONGEST_PAUSE = 1.0


def tidy() -> None:
    """Do between jobs what Django does between requests, and drop a transaction that user code left open."""
    for connection in connections.all(initialized_only=True):
        connection.queries_log.clear()
        if connection.alias != DEFAULT_DB_ALIAS:
            connection.close_if_unusable_or_obsolete()
        elif connection.in_atomic_block or (connection.connection is not None and not connection.autocommit):
            db.discard_connection()
        elif connection.errors_occurred:
            connection.close_if_unusable_or_obsolete()


def close_broken_others() -> None:
    """Close those of this thread's connections to the site's other databases that no longer work."""
    for connection in connections.all(initialized_only=True):
        if connection.alias != DEFAULT_DB_ALIAS and connection.errors_occurred:
            connection.close_if_unusable_or_obsolete()


def longest_silence() -> float:
    """Return the seconds after which a connection that does not answer is given up."""
    return max(conf().LEASE / 2, 2)


@dataclass(slots=True)
class _Wait:
    since: int  # A tick.


class Watchdog:
    """Cuts this process's connections that have stopped answering, which TCP alone may never notice."""

    def __init__(self, shared: SharedState, sentinel: int, worker: WorkerState | None) -> None:
        self.shared, self._sentinel, self._worker = shared, sentinel, worker
        self._tags = [shared.cluster, shared.session_tag(worker)] if worker else [shared.cluster]
        self.abandoned: set[int] = set()  # Sessions that were cut here, and may live on in the server.
        self.cut_at = float("-inf")
        self._ticks = 0  # Counting ticks, not seconds, leaves out any time for which the process was suspended.
        self._waiting: dict[Any, _Wait] = {}
        self._by_thread: WeakValueDictionary[int, Any] = WeakValueDictionary()
        connection_created.connect(self._opened, weak=False)

    def start(self, checks: Sequence[Callable[[], None]]) -> None:
        """Start the watchdog's thread, which also calls these at each tick. They must not block."""
        threading.Thread(target=self._run, args=(checks,), name="paceline-watchdog", daemon=True).start()

    def connection_of(self, thread: int) -> Any:
        """Return a thread's connection to the default database, or None."""
        return self._by_thread.get(thread)

    def is_timing(self, connection: Any) -> bool:
        return connection in self._waiting

    def timed(self, work: Callable[[], T]) -> T:
        """Run the engine's own queries. None takes long, so the connection is cut if they take half a lease."""
        connection = connections[DEFAULT_DB_ALIAS]
        self._waiting[connection] = _Wait(self._ticks)
        try:
            return work()
        finally:
            self._waiting.pop(connection, None)

    def retry_until_connected(self, work: Callable[[], T], *, may_give_up: bool) -> T:
        """Run the engine's own queries until they get through. `may_give_up` ends that a lease into a stop."""
        pause, failing_since = 0.01, 0.0
        while True:
            try:
                result = self.timed(work)
            except Exception as error:
                now = time.monotonic()
                failing_since = failing_since or now
                gives_up = may_give_up and self.shared.status.stopping and now - failing_since > conf().LEASE
                if gives_up or not is_shortage(error):
                    raise
                if now == failing_since:
                    log.event("database.lost", "Waiting for the database: %s", error, level=logging.WARNING)
                db.discard_connection()
                reset_queries()
                time.sleep(pause)
                pause = min(pause * 2, LONGEST_PAUSE)
            else:
                if failing_since:
                    log.event("database.reconnected", "Reconnected to the database", level=logging.WARNING)
                return result

    def cut(self, connection: Any, which: str = "that does not answer") -> bool:
        """Make a connection's present or next query fail at once, and say whether it was open. Any thread may call."""
        with suppress(OSError), sessions.socket_of(connection) as link:
            if link is None:
                return False
            if session_id := sessions.id_of(connection):
                self.abandoned.add(session_id)
            self.cut_at = time.monotonic()
            link.shutdown(socket.SHUT_RDWR)
            log.event("database.silent", "Cut a database connection %s", which, level=logging.WARNING)
        return True

    def end_abandoned_sessions(self) -> None:
        if abandoned := self.abandoned.copy():
            db.backend().end_sessions(self.shared.cluster, abandoned)
            self.abandoned -= abandoned

    def _opened(self, connection: Any, **_: Any) -> None:
        if connection.alias == DEFAULT_DB_ALIAS:
            self._by_thread[threading.get_ident()] = connection
            sessions.register(connection, self._tags)
            self.end_abandoned_sessions()

    def _run(self, checks: Sequence[Callable[[], None]]) -> None:
        while os.getppid() == self._sentinel:
            time.sleep(TICK)
            self._ticks += 1
            if self._worker:
                self._worker.watchdog_ticks += 1
            for connection, wait in self._waiting.copy().items():
                if connection.connection is None:  # There is nothing to cut yet, and connecting has its own timeout.
                    wait.since = self._ticks
                is_late = (self._ticks - wait.since) * TICK > longest_silence()
                if is_late and self._waiting.pop(connection, None) is not None:
                    self.cut(connection)
            for check in checks:
                try:
                    check()
                except Exception:
                    log.exception("One of the watchdog's checks failed")
        os._exit(1)  # The sentinel is gone. Linux kills its children for us; other systems do not.
