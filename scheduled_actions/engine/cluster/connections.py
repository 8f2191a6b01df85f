"""How a cluster's processes hold database connections: few, long-lived, and never silently dead."""

import logging
import os
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from django.db import DEFAULT_DB_ALIAS, connections, reset_queries
from django.db.backends.signals import connection_created

from logging_json import Logger
from scheduled_actions.conf import conf
from scheduled_actions.engine import db, sql
from scheduled_actions.engine.cluster.board import Board, Slot

T = TypeVar("T")
log = Logger(__name__)
TICK = 0.5
LONGEST_PAUSE = 1.0


def configure() -> None:
    """Call before the first fork. A pool cannot cross a fork, and its slots would keep heartbeats waiting."""
    for connection in connections.all():
        connection.close()
        options = connection.settings_dict["OPTIONS"]
        if options.get("pool"):
            connection.close_pool()  # type: ignore[attr-defined]
            del options["pool"]
    default = connections[DEFAULT_DB_ALIAS]
    default.settings_dict.update(CONN_MAX_AGE=None, CONN_HEALTH_CHECKS=True)
    if default.vendor != "sqlite":
        default.settings_dict["OPTIONS"].setdefault("connect_timeout", 5)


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


class Watchdog:
    """Cuts this process's connections that have stopped answering, which TCP alone may never notice."""

    def __init__(self, board: Board, parent: int, slot: Slot | None) -> None:
        self.board, self.parent = board, parent
        self._tags = [board.cluster, board.session_tag(slot)] if slot else [board.cluster]
        self._abandoned: set[int] = set()  # Sessions that were cut here, and may live on in the server.
        self.cut_at = float("-inf")
        self._ticks = 0  # Counting ticks, not seconds, leaves out any time for which the process was suspended.
        self._waiting: dict[Any, int] = {}
        self._epochs: WeakKeyDictionary[Any, int] = WeakKeyDictionary()
        connection_created.connect(self._opened, weak=False)
        threading.Thread(target=self._watch, name="paceline-watchdog", daemon=True).start()

    def timed(self, work: Callable[[], T]) -> T:
        """Run the engine's own queries, none of which takes long."""
        connection = connections[DEFAULT_DB_ALIAS]
        self._waiting[connection] = self._ticks
        try:
            return work()
        finally:
            self._waiting.pop(connection, None)

    def persist(self, work: Callable[[], T]) -> T:
        """Run the engine's own queries until they get through. A stopping cluster waits for one lease only."""
        pause, failing_since = 0.01, 0.0
        while True:
            try:
                result = self.timed(work)
            except Exception as error:
                now = time.monotonic()
                failing_since = failing_since or now
                if not db.is_passing(error) or (self.board.state.stopping and now - failing_since > conf().LEASE):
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

    def _opened(self, connection: Any, **_: Any) -> None:
        if connection.alias == DEFAULT_DB_ALIAS:
            connection.paceline_session = None
            if connection.vendor != "sqlite":
                # Asked now, because mysqlclient answers no other thread while a query waits.
                descriptor = connection.connection.fileno()
                connection.paceline_socket = descriptor, os.fstat(descriptor).st_ino
            self._epochs[connection] = self.board.state.epoch
            connection.paceline_session = sql.open_session(connection, self._tags)
            if abandoned := self._abandoned.copy():
                sql.end_sessions(self.board.cluster, abandoned)
                self._abandoned -= abandoned

    def _watch(self) -> None:
        patience, epoch = max(conf().LEASE / 2, 2) / TICK, self.board.state.epoch
        while os.getppid() == self.parent:
            time.sleep(TICK)
            self._ticks += 1
            for connection, since in self._waiting.copy().items():
                if self._ticks - since > patience and self._waiting.pop(connection, None) is not None:
                    self._cut(connection)
            if epoch != (epoch := self.board.state.epoch):
                for reference in self._epochs.keyrefs():
                    if (connection := reference()) and self._epochs.get(connection, epoch) < epoch:
                        self._cut(connection)
        os._exit(1)  # Where the kernel cannot be asked to end an orphan.

    def _cut(self, connection: Any) -> None:
        with suppress(AttributeError, OSError):  # It may be closed, or be SQLite's.
            (descriptor, inode), session = connection.paceline_socket, connection.paceline_session
            duplicate = os.dup(descriptor)
            if os.fstat(duplicate).st_ino != inode:  # It was closed, and its number has been used again.
                os.close(duplicate)
                return
            if session:
                self._abandoned.add(session.id)
            self.cut_at = time.monotonic()
            with socket.socket(fileno=duplicate) as same:
                same.shutdown(socket.SHUT_RDWR)
            log.event("database.silent", "Cut a database connection that does not answer", level=logging.WARNING)
