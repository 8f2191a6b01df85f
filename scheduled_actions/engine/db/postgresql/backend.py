"""The database interface on PostgreSQL, where each of the queue's verbs is one hand-written statement."""

import logging
from collections.abc import Container, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from typing import Any

from django.db import DataError, Error, NotSupportedError, ProgrammingError, connection
from django.db.models import Model, Q
from django.db.transaction import atomic, set_rollback

from logging_json import Logger
from scheduled_actions.conf import conf
from scheduled_actions.engine.db.claims import Claimant, ClaimedJob, Jobs, in_order
from scheduled_actions.engine.db.portable import (
    Activity,
    Portable,
    Query,
    QueryWithPlaces,
    Subscription,
    execute,
    fetch,
)
from scheduled_actions.engine.db.postgresql import sql, statements, writing
from scheduled_actions.engine.db.postgresql.statements import Call, Session, Statement, sqlstate
from scheduled_actions.engine.db.rows import NewRows, Place, Values

log = Logger(__name__)
DEADLOCK, NOT_PERMITTED, NO_SUCH_TABLE, NO_SUCH_COLUMN = "40P01", "42501", "42P01", "42703"
TRANSIENT_SQLSTATES = (  # Whole codes, or their first characters.
    *("40", "55P03"),  # Another transaction got in the way.
    *("53000", "53100", "53200", "53300", "58030"),  # Out of disk, memory or connections; or the disk fails.
    *("XX001", "XX002"),  # A table or an index is damaged until it is repaired.
    *("08", "25006", "25P03", "57P"),  # The session has ended, or the server is starting, stopping or read-only.
    "26000",  # A prepared statement is gone. A new connection prepares it again.
)


class PostgreSQL(Portable):
    has_notifications = True
    chains_transactions = True
    current_time = "date_part('epoch', clock_timestamp())"

    def queue_heads(self, lane: str) -> list[tuple[Any, ...]]:
        return sql.queue_heads(lane=lane)

    def claim(self, jobs: Jobs, who: Claimant, limit: int, queues: Sequence[str] | None) -> list[ClaimedJob]:
        return in_order(map(ClaimedJob._make, sql.claim(limit=limit, queues=queues, **who._asdict())))

    def lock_claimed(self, jobs: Jobs, claimed: Sequence[ClaimedJob], *, skip: bool = False) -> dict[int, bool]:
        return dict((sql.lock_claimed_or_skip if skip else sql.lock_claimed)(**sql.fences(claimed)))

    def finish(self, jobs: Jobs, claimed: Sequence[ClaimedJob]) -> dict[int, bool]:
        return dict(sql.finish(**sql.fences(claimed)))

    def finish_all(self, jobs: Jobs, claimed: Sequence[ClaimedJob], records: Sequence[NewRows], chain: bool) -> None:
        statements.run_strictly(*writing.finishing(claimed, records), ending="COMMIT AND CHAIN" if chain else None)

    def insert(self, new: NewRows) -> list[int]:
        return [pk for (pk,) in self._run_atomically(writing.inserting(new))]

    def insert_one(self, model: type[Model], row: Values, notify: str | None = None) -> int:
        return int(statements.run(writing.inserting_one(model, row, notify))[0][0])

    def update(self, model: type[Model], rows: Sequence[Values]) -> None:
        self._run_atomically(writing.updating(model, rows))

    def _run_atomically(self, calls: list[Call]) -> list[tuple[Any, ...]]:
        with self.transaction() if len(calls) > 1 else nullcontext():
            return [row for call in calls for row in statements.run(call)]

    def repeated_query(self, text: str, parameters: Sequence[Any], *, prepared: bool) -> Query:
        """Write its parameters in, or psycopg would search a long text for placeholders at every run."""
        whole = statements.with_values(text, parameters)
        if prepared and "%" not in whole:  # A statement would take that for a placeholder.
            return Statement("repeated", whole, by_index=True)  # Planning it costs twice what running it does.
        return lambda: fetch(whole)

    def query_with_places(self, text: str, parameters: Sequence[Any], *, locks: bool) -> QueryWithPlaces:
        """Its constants are written in, since a partial index is of no use to a plan that does not know them."""
        parts = [
            f"%(p{each.number})s" if isinstance(each, Place) else statements.with_values("%s", [each])
            for each in parameters
        ]
        pin = statements.by_index_for_one
        statement = Statement("query", f"SELECT * FROM ({text % tuple(parts)}) found WHERE {pin.undone}")
        return lambda values: statements.run(pin.call, Call(statement, {f"p{n}": v for n, v in enumerate(values)}))

    def equal_by_index(self, field: str, value: Any) -> Q:
        """Given an equality, the planner may walk the primary key through every other value's rows."""
        return Q((f"{field}__gte", value), (f"{field}__lte", value))

    @contextmanager
    def reading_few_rows(self) -> Iterator[None]:
        """The server compiles a query that it expects to be costly, which can take half a second."""
        with atomic():
            execute("SET LOCAL jit = off")
            yield
            set_rollback(True)  # That gives a surrounding transaction its setting back.

    def has_begun(self, connection: Any) -> bool:
        driver = connection.connection  # psycopg 3's `info` is slow, and psycopg2 has no `pgconn`.
        return bool((getattr(driver, "pgconn", None) or driver.info).transaction_status)

    def bound_transaction(self) -> None:
        execute(f"SELECT set_config('idle_in_transaction_session_timeout', '{conf().LEASE * 1000:.0f}', true)")

    def is_transient(self, error: Error) -> bool | None:
        state = sqlstate(error)
        return state.startswith(TRANSIENT_SQLSTATES) if state else None

    def is_deadlock(self, error: Error) -> bool:
        return sqlstate(error) == DEADLOCK

    def waiting_for_locks(self, seconds: float) -> AbstractContextManager[None]:
        sql.bound_lock_waits(timeout=f"{seconds * 1000:.0f}")
        return nullcontext()

    def is_missing_table(self, error: Error) -> bool:
        return sqlstate(error) in (NO_SUCH_TABLE, NO_SUCH_COLUMN)

    def session_id_of(self, driver: Any) -> int:
        return int(driver.info.backend_pid)

    def open_session(self, connection: Any, tags: list[int]) -> int | None:
        connection.paceline_session = None
        session_id = self.session_id_of(connection.connection)
        with connection.cursor() as cursor:
            cursor.execute("SELECT pg_backend_pid()")
            if cursor.fetchone()[0] != session_id:  # A pooler made the id up, and shares the server's sessions.
                return None
            # This ends a killed worker's query at once. Servers on some systems, such as Windows, refuse it; the
            # query then runs until the dispatcher ends its session.
            with suppress(DataError, NotSupportedError, ProgrammingError), atomic():
                cursor.execute("SET client_connection_check_interval = 500")
            cursor.execute("SELECT " + ", ".join(f"pg_try_advisory_lock_shared({tag:d})" for tag in tags))
        connection.paceline_session = Session.of(connection)
        return session_id

    def end_sessions(self, tag: int, among: Container[int] | None = None) -> None:
        tagged = f"""
            SELECT pid FROM pg_locks
            WHERE locktype = 'advisory' AND classid = {tag >> 32:d} AND objid = {tag % 2**32:d}
                AND pid <> pg_backend_pid()
        """
        for (session_id,) in fetch(tagged):
            if among is None or session_id in among:
                _signal_session("pg_terminate_backend", session_id)

    def activity_of(self, other: Any) -> Activity:
        """Behind a pooler its session is unknown, so any long query in this database may be its own."""
        session_id = getattr(other, "paceline_session_id", None)
        which = f"pid = {session_id:d}" if session_id else "query_start < now() - interval '0.2 s'"
        unfinished = f"""
            SELECT wait_event_type = 'Lock' OR wait_event ~* '^(WAL|SyncRep)' FROM pg_stat_activity
            WHERE {which} AND datname = current_database() AND backend_type = 'client backend' AND state !~ '^idle'
        """
        with atomic():
            execute("SET LOCAL ROLE NONE")  # Under `assume_role`, what our own sessions are doing would be hidden.
            found = fetch(unfinished)
        return Activity.WAITING if (True,) in found else Activity.RUNNING if found else Activity.IDLE

    def cancel_query(self, session_id: int) -> None:
        _signal_session("pg_cancel_backend", session_id)

    def notify(self, lane: str) -> None:
        sql.notify(lane=lane)

    def listen(self) -> Subscription | None:
        with connection.cursor() as cursor:
            if statements.session() is None:  # A pooler would hand the subscription to some other client.
                return None
            cursor.execute(f"LISTEN {sql.CHANNEL}")
        return _Subscription(connection.connection)

    def exact_collation(self, connection: Any) -> str | None:
        return "C"


def _signal_session(function: str, session_id: int) -> None:
    """Call one of the functions that stop another session, if the server lets us.

    Under Django's `assume_role`, sessions belong to the user who logged in, and the assumed role may not stop them.
    """
    for as_login_user in (False, True):
        try:
            with atomic():
                if as_login_user:
                    execute("SET LOCAL ROLE NONE")
                execute(f"SELECT {function}({session_id:d})")
                set_rollback(True)  # That gives a surrounding transaction its role back.
            return
        except ProgrammingError as error:
            if sqlstate(error) != NOT_PERMITTED:
                raise
    text = "PostgreSQL does not let this user stop session %d, which may hold locks. Grant it pg_signal_backend."
    log.event("database.refused", text, session_id, level=logging.WARNING)


class _Subscription:
    def __init__(self, driver: Any) -> None:
        self._driver = driver

    def fileno(self) -> int:
        return int(self._driver.fileno())

    def read(self) -> set[str]:
        driver = self._driver
        if statements.is_psycopg3(driver):
            driver.pgconn.consume_input()
            return {notice.extra.decode() for notice in iter(driver.pgconn.notifies, None)}
        driver.poll()
        return {driver.notifies.pop().payload for _ in range(len(driver.notifies))}
