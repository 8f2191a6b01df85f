"""Where MySQL and MariaDB differ from the portable implementation."""

import math
import re
import threading
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Any

from django.db import Error, OperationalError, connection

from scheduled_actions.conf import conf
from scheduled_actions.engine.db.claims import JOB, READY
from scheduled_actions.engine.db.portable import CONNECTING_THREAD, Activity, Portable, execute, fetch

DEADLOCK, NO_SUCH_TABLE, NO_SUCH_COLUMN, LOST = 1213, 1146, 1054, 2013
TRANSIENT_CODES = {
    *(1020, 1205, DEADLOCK, 1412, 1615, 3101),  # Another transaction, or a change of schema, got in the way.
    *(3, 1021, 1026, 1114, 1598, 3675),  # The disk is full, or cannot be written to.
    *(1034, 1194, 1712),  # A table or an index is damaged until it is repaired. A full disk can do that.
    *(1040, 1041, 1129, 1135, 1203, 1226, 1637),  # The server, or this user, is at a limit.
    *(1047, 1053, 1290, 1836, 3032, 3100),  # The server is starting, stopping, read-only or cut off from its peers.
    *(1152, 1158, 1159, 1160, 1161, 1317, 1927, 3169, 4031),  # The server ended the query or the session.
    *(2002, 2003, 2005, 2006, LOST, 2026, 2055),  # The client cannot find the server, or has lost it.
}
# Codes for any failure of a file or a storage engine. Their text gives the system's error: 28 is a full disk.
FILE_ERROR_CODES = {1, 1004, 1005, 1030, 1180}
_DISK_FULL = re.compile(r"\b(error|errno|errcode):? 28\b", re.IGNORECASE)
MOST_SEEKS = 4
MOST_CONNECTING = 50  # Threads in one process. Without a limit, a server that stays frozen would gather ever more.
_READY_IN_LANE = f"FROM {JOB} FORCE INDEX (paceline_job_order) WHERE state = {READY} AND lane = %(lane)s"
_FROM_WHERE_ID = re.compile(r"FROM (`\w+`) (WHERE \(*\1\.`id` IN )")
_WRITE = re.compile(r"(UPDATE|DELETE)(?: FROM)? (`?\w+`?) ")
_INDEX_PREFIX = "state, lane, queue, priority"


class MySQL(Portable):
    current_time = "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)) / 1e6"

    def queue_heads(self, lane: str) -> list[tuple[Any, ...]]:
        """Seek to each of the first few queues with a query of its own, and find any others in one more.

        A subquery cannot seek to the next queue's name here. A GROUP BY can, but only once the table's statistics
        have caught up with a backlog; until then it reads all of it.
        """
        heads: list[tuple[Any, ...]] = []
        ready, values = _READY_IN_LANE, {"lane": lane}
        while len(heads) < MOST_SEEKS:
            if not (found := fetch(f"SELECT queue, priority, id {ready} ORDER BY queue, priority, id LIMIT 1", values)):
                return heads
            heads += found
            ready, values = f"{_READY_IN_LANE} AND queue > %(last)s", {"lane": lane, "last": found[0][0]}
        others: dict[str, tuple[Any, ...]] = {}
        for head in sorted(fetch(f"SELECT queue, priority, MIN(id) {ready} GROUP BY {_INDEX_PREFIX}", values)):
            others.setdefault(head[0], head)
        return [*heads, *others.values()]

    def _run_insert(self, text: str, parameters: list[Any], count: int) -> list[int]:
        """MySQL returns only the first id. But an INSERT that lists its rows reserves all their ids, evenly spaced."""
        if connection.features.can_return_rows_from_bulk_insert:
            return super()._run_insert(text, parameters, count)
        with connection.cursor() as cursor:
            cursor.execute(text, parameters)
            first = cursor.lastrowid
        step = fetch("SELECT @@auto_increment_increment")[0][0] if count > 1 else 0
        return [first + index * step for index in range(count)]

    def locking_by_index(self) -> AbstractContextManager[None]:
        """These servers would scan a small table to lock most of it, and a scan waits for every uncommitted insert."""
        return connection.execute_wrapper(_by_index)

    def bound_session(self) -> None:
        execute(f"SET SESSION wait_timeout = {max(conf().LEASE, 2):.0f}")

    def free_session(self) -> None:
        execute("SET SESSION wait_timeout = DEFAULT")

    def is_transient(self, error: Error) -> bool | None:
        code = error.args[0] if error.args else None
        if not (code and isinstance(code, int)):
            return None
        return code in TRANSIENT_CODES or (code in FILE_ERROR_CODES and bool(_DISK_FULL.search(str(error))))

    def is_deadlock(self, error: Error) -> bool:
        return error.args[:1] == (DEADLOCK,)

    @contextmanager
    def waiting_for_locks(self, seconds: float) -> Iterator[None]:
        """These servers count whole seconds, and cannot set that for one transaction."""
        timeout = "SESSION innodb_lock_wait_timeout"
        execute(f"SET @paceline_wait = @@innodb_lock_wait_timeout, {timeout} = {math.ceil(seconds)}")
        driver = connection.connection
        try:
            yield
        finally:
            with connection.wrap_database_errors, driver.cursor() as cursor:  # Django's refuses after an error.
                cursor.execute(f"SET {timeout} = @paceline_wait")

    def is_missing_table(self, error: Error) -> bool:
        return error.args[:1] in ((NO_SUCH_TABLE,), (NO_SUCH_COLUMN,))

    def connect_in_time(self, connect: Callable[[], Any], timeout: float | None) -> Any:
        """The drivers end their connecting with queries that have no timeout, on a socket that they have yet to show.

        So a thread of its own connects, and is left behind if it is late.
        """
        outcomes: SimpleQueue[Any] = SimpleQueue()

        def run() -> None:
            try:
                outcomes.put(connect())
            except Exception as error:
                outcomes.put(error)

        if sum(thread.name == CONNECTING_THREAD for thread in threading.enumerate()) >= MOST_CONNECTING:
            return connect()
        try:
            threading.Thread(target=run, name=CONNECTING_THREAD, daemon=True).start()
        except RuntimeError:  # The process may have no more threads just now.
            return connect()
        try:
            outcome = outcomes.get(timeout=float(timeout) + 1 if timeout else None)  # The driver's error is better.
        except Empty:
            raise OperationalError(LOST, "Lost connection to server while connecting") from None
        if isinstance(outcome, Exception):
            raise outcome
        return outcome

    def descriptor_of(self, driver: Any) -> int:
        """PyMySQL has no `fileno`, nor any public way to its socket."""
        return super().descriptor_of(getattr(driver, "_sock", driver))

    def session_id_of(self, driver: Any) -> int:
        return int(driver.thread_id())

    def open_session(self, connection: Any, tags: list[int]) -> int | None:
        session_id = self.session_id_of(connection.connection)
        with connection.cursor() as cursor:
            cursor.execute("DO " + ", ".join(f"GET_LOCK('paceline:{tag:d}:{session_id:d}', 0)" for tag in tags))
        return session_id

    def end_sessions(self, tag: int, among: Container[int] | None = None) -> None:
        tagged = f"""
            SELECT id FROM information_schema.processlist
            WHERE IS_USED_LOCK(CONCAT('paceline:{tag:d}:', id)) AND id <> CONNECTION_ID()
        """
        for (session_id,) in fetch(tagged):
            if among is None or session_id in among:
                with suppress(OperationalError):  # It has just ended by itself.
                    execute(f"KILL {session_id:d}")

    def activity_of(self, other: Any) -> Activity:
        session_id = getattr(other, "paceline_session_id", None) or 0
        found = fetch(f"SELECT command, state FROM information_schema.processlist WHERE id = {session_id:d}")
        if not found or found[0][0] == "Sleep":
            return Activity.IDLE
        if (found[0][1] or "").lower().startswith("waiting for"):
            return Activity.WAITING
        # A wait for a row shows only to a user with the PROCESS privilege. For others, `innodb_lock_wait_timeout`
        # ends it after 50 s, with a transient error.
        with suppress(OperationalError):
            state = f"SELECT trx_state FROM information_schema.innodb_trx WHERE trx_mysql_thread_id = {session_id:d}"
            if fetch(state) == [("LOCK WAIT",)]:
                return Activity.WAITING
        return Activity.RUNNING

    def cancel_query(self, session_id: int) -> None:
        execute(f"KILL QUERY {session_id:d}")

    def json_type_is_lossy(self, connection: Any) -> bool:
        return not _is_mariadb(connection)

    def narrow_character_sets(self, tables: Sequence[str]) -> set[str]:
        """New tables take the database's character set, so that counts too."""
        text = """
            SELECT @@character_set_database UNION SELECT @@character_set_connection UNION
            SELECT character_set_name FROM information_schema.columns
            WHERE table_schema = DATABASE() AND table_name IN %s AND character_set_name IS NOT NULL
        """
        return {name for (name,) in fetch(text, [tuple(tables)])} - {"utf8mb4"}

    def exact_collation(self, connection: Any) -> str | None:
        return "utf8mb4_nopad_bin" if _is_mariadb(connection) else "utf8mb4_0900_bin"

    def exactly(self, connection: Any, column: str) -> str:
        return super().exactly(connection, f"CONVERT({column} USING utf8mb4)")  # An old table may have another.


def _is_mariadb(connection: Any) -> bool:
    return bool(connection.mysql_is_mariadb)


def _by_index(execute: Any, text: str, *rest: Any) -> Any:
    """Add hints to a statement that Django has written, since its querysets take none."""
    if text.startswith("SELECT"):
        text = _FROM_WHERE_ID.sub(r"FROM \1 FORCE INDEX (PRIMARY) \2", text, count=1)
    elif (write := _WRITE.match(text)) and " WHERE " in text and "SELECT" not in text:
        if _is_mariadb(connection):
            # Safe mode prefers any index to a scan, and the limit keeps it from refusing a statement that has none.
            text = f"SET STATEMENT sql_safe_updates = 1 FOR {text} LIMIT {2**63}"
        else:
            verb, table = write.groups()
            text = f"{verb} /*+ INDEX({table}) */{text.removeprefix(verb)}"
    return execute(text, *rest)
