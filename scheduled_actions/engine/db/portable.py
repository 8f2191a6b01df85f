"""The database interface, with an implementation that needs nothing but the ORM and standard SQL."""

import time
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from enum import Enum, auto
from itertools import chain
from typing import Any, Protocol

from django.db import DEFAULT_DB_ALIAS, Error, IntegrityError, connection, connections
from django.db.models import Model, Q, QuerySet
from django.db.transaction import atomic

from scheduled_actions.engine.db import claims
from scheduled_actions.engine.db.claims import JOB, READY, Claimant, ClaimedJob, Jobs
from scheduled_actions.engine.db.django_internals import delete_without_signals
from scheduled_actions.engine.db.rows import NewRows, Place, Values, batches, defaults_of, field_of
from scheduled_actions.engine.errors import ClaimLost

Query = Callable[[], list[tuple[Any, ...]]]
QueryWithPlaces = Callable[[list[Any]], list[tuple[Any, ...]]]
CLOCK = "scheduled_actions_clockreading"
ROWS_AT_ONCE = 500
_READY_IN_LANE = f"FROM {JOB} WHERE state = {READY} AND lane = %(lane)s"

# Steps through the index from one queue's name to the next, so a long queue costs no more than a short one.
_QUEUE_HEADS = f"""
    WITH RECURSIVE heads(queue, priority, id) AS (
        SELECT * FROM (SELECT queue, priority, id {_READY_IN_LANE} ORDER BY queue, priority, id LIMIT 1) best
        UNION ALL
        SELECT job.queue, job.priority, job.id FROM heads JOIN {JOB} job
        ON job.id = (SELECT id {_READY_IN_LANE} AND queue > heads.queue ORDER BY queue, priority, id LIMIT 1)
    )
    SELECT * FROM heads
"""

CONNECTING_THREAD = "paceline-connect"  # The name of one that opens a connection for another thread.


class Activity(Enum):
    """What the database is doing for a connection whose caller waits for it."""

    RUNNING = auto()
    WAITING = auto()  # For a lock, or for the server's disk.
    IDLE = auto()  # It has no query from that connection, or no longer knows it.


class Subscription(Protocol):
    """A connection that hears what `notify` sends."""

    def fileno(self) -> int:
        """Return a descriptor that becomes readable when a notification arrives."""

    def read(self) -> set[str]:
        """Return the lanes that were notified since the last call, without waiting."""


class Portable:
    """All that the engine does differently from one database to another. It keeps no state."""

    has_server = True
    has_one_writer = False
    has_notifications = False
    # Whether a transaction costs nothing until its first query, and one statement can commit it and begin the next.
    chains_transactions = False
    current_time = "NULL"  # SQL for the seconds since the epoch. With none, this machine's time is used.

    # Jobs

    def queue_heads(self, lane: str) -> list[tuple[Any, ...]]:
        """Return the queue, priority and id of the best ready job in each of a lane's queues."""
        return fetch(_QUEUE_HEADS, {"lane": lane})

    def claim(self, jobs: Jobs, who: Claimant, limit: int, queues: Sequence[str] | None) -> list[ClaimedJob]:
        """Claim the best jobs over the lane's queues, or over those named, and return them in order."""
        heads = [head for head in self.queue_heads(who.lane) if queues is None or head[0] in queues]
        if not (heads and limit):
            return []
        best: list[ClaimedJob] = []
        with self.transaction():
            for queue, priority, pk in sorted(heads, key=lambda head: head[1:]):
                if len(best) == limit and (best[-1].priority, best[-1].id) < (priority, pk):
                    break  # The remaining queues have nothing better.
                best = claims.in_order(best + claims.read_locked(claims.ready(jobs, who, queue), who, limit))[:limit]
            return claims.take(jobs, best, who)

    def lock_claimed(self, jobs: Jobs, claimed: Sequence[ClaimedJob], *, skip: bool = False) -> dict[int, bool]:
        """Lock the jobs whose claims hold, and say by id whether each is cancelled. `skip` leaves out locked ones."""
        return self._lock_and_read(jobs, claimed, "cancelled", skip=skip)

    def finish(self, jobs: Jobs, claimed: Sequence[ClaimedJob]) -> dict[int, bool]:
        """Delete the jobs whose claims hold, and say by id whether each was watched."""
        with self.transaction():
            finished = self._lock_and_read(jobs, claimed, "watched", skip=False)
            self.delete(jobs.filter(pk__in=list(finished)))
        return finished

    def finish_all(self, jobs: Jobs, claimed: Sequence[ClaimedJob], records: Sequence[NewRows], chain: bool) -> None:
        """Delete the jobs and insert the records, or raise `ClaimLost`. Only PostgreSQL heeds `chain`."""
        with self.transaction():
            if len(self.finish(jobs, claimed)) < len(claimed):
                raise ClaimLost
            for new in records:
                self.insert(new)

    def _lock_and_read(self, jobs: Jobs, claimed: Sequence[ClaimedJob], flag: str, *, skip: bool) -> dict[int, bool]:
        ours = {job.id: job.claim for job in claimed}
        # Everyone locks jobs in the order of their ids, so two transactions cannot wait on each other.
        found = jobs.filter(pk__in=list(ours)).order_by("pk").locked(skip=skip).values_list("pk", "claim", flag)
        return {pk: value for pk, claim, value in found if claim == ours[pk]}

    # Rows of any model

    def insert(self, new: NewRows) -> list[int]:
        """Insert rows, and return their ids in order."""
        model, rows, shared = new
        parts = [batch for batch, _ in batches([shared | row for row in rows], ROWS_AT_ONCE)]
        with self.transaction() if len(parts) > 1 else nullcontext():
            return [pk for batch in parts for pk in self._run_insert(*_insert_of(model, batch), len(batch))]

    def _run_insert(self, text: str, parameters: list[Any], count: int) -> list[int]:
        return sorted(pk for (pk,) in fetch(f"{text} RETURNING id", parameters))

    def insert_one(self, model: type[Model], row: Values, notify: str | None = None) -> int:
        """Insert a row, and return its id. A database that has notifications also sends one, to the lane `notify`."""
        return self.insert(NewRows(model, [row]))[0]

    def update(self, model: type[Model], rows: Sequence[Values]) -> None:
        """Update rows that have the same keys, `id` among them."""
        for batch, _ in batches(rows, ROWS_AT_ONCE):
            ids, changes, parameters = [row["id"] for row in batch], [], []
            for column, values in columns_of(model, batch).items():
                if values.count(values[0]) == len(values):
                    changes.append(f"{column} = %s")
                    parameters.append(values[0])
                else:
                    changes.append(f"{column} = CASE id {'WHEN %s THEN %s ' * len(ids)}END")
                    parameters += [part for pair in zip(ids, values, strict=True) for part in pair]
            text = (
                f"UPDATE {model._meta.db_table} SET {', '.join(changes)} WHERE id IN ({', '.join(['%s'] * len(ids))})"
            )
            with self.locking_by_index():
                execute(text, parameters + ids)

    def delete(self, rows: QuerySet[Any]) -> int:
        with self.locking_by_index():
            return delete_without_signals(rows)

    def delete_by_id(self, model: type[Model], ids: Sequence[int]) -> None:
        with self.locking_by_index():
            execute(f"DELETE FROM {model._meta.db_table} WHERE id IN ({', '.join(f'{pk:d}' for pk in ids)})")

    def locking_by_index(self) -> AbstractContextManager[None]:
        """Keep the updates, deletes and locking reads inside the block from waiting for rows that they do not want."""
        return nullcontext()

    # Queries

    def read_clock(self) -> tuple[float, tuple[float, float] | None]:
        """Return the database's time, with the engine's and the database's times as `save_clock` last had them."""
        last = f"SELECT {self.current_time}, engine_time, database_time FROM (SELECT 1) one LEFT JOIN {CLOCK} ON 1 = 1"
        ((now, engine_time, database_time),) = fetch(last)
        return time.time() if now is None else float(now), None if engine_time is None else (engine_time, database_time)

    def save_clock(self, times: tuple[float, float], former: tuple[float, float] | None) -> None:
        """Store the engine's and the database's times, unless another cluster has replaced `former` meanwhile."""
        if former:
            text = f"UPDATE {CLOCK} SET engine_time = %s, database_time = %s WHERE database_time = %s"
            execute(text, [*times, former[1]])
        else:
            with suppress(IntegrityError), atomic():
                execute(f"INSERT INTO {CLOCK} (id, engine_time, database_time) VALUES (1, %s, %s)", times)

    def repeated_query(self, text: str, parameters: Sequence[Any], *, prepared: bool) -> Query:
        """Return a function that runs this query. One that is `prepared` must be called outside any transaction."""
        return lambda: fetch(text, parameters)

    def query_with_places(self, text: str, parameters: Sequence[Any], *, locks: bool) -> QueryWithPlaces:
        """Return a function that runs this query, with a value for each `Place` among its parameters."""

        def run(values: list[Any]) -> list[tuple[Any, ...]]:
            with self.locking_by_index() if locks else nullcontext():
                return fetch(text, [values[each.number] if isinstance(each, Place) else each for each in parameters])

        return run

    def equal_by_index(self, field: str, value: Any) -> Q:
        """Return `field = value`, for a subquery that is ordered by this field and the id and must use their index."""
        return Q((field, value))

    def reading_few_rows(self) -> AbstractContextManager[None]:
        """Mark a block of queries that write nothing, and read far fewer rows than the planner may expect."""
        return nullcontext()

    # Transactions and errors

    @contextmanager
    def transaction(self) -> Iterator[None]:
        outermost = not connection.in_atomic_block
        with atomic(savepoint=False):
            if outermost:
                self.bound_transaction()
            yield

    def has_begun(self, connection: Any) -> bool:
        """Say whether the server has opened a transaction for queries that did not go through Django's cursors."""
        return False

    def bound_transaction(self) -> None:
        """Have the server end this transaction if its process freezes or its machine vanishes."""

    def bound_session(self) -> None:
        """Do the same where only a whole session can be limited. The connection must run no user code meanwhile."""

    def free_session(self) -> None:
        """Undo `bound_session`."""

    def is_transient(self, error: Error) -> bool | None:
        """Say whether another try may work, or return None if the error carries no code of this database."""
        return None

    def is_deadlock(self, error: Error) -> bool:
        return False

    def is_busy(self, error: BaseException) -> bool:
        """Say whether a write gave up waiting for the database's one writer."""
        return False

    def waiting_for_a_writer(self, seconds: float) -> AbstractContextManager[None]:
        """Bound that wait inside the block."""
        return nullcontext()

    def waiting_for_locks(self, seconds: float) -> AbstractContextManager[None]:
        """Have a query fail that waits for longer, in a block that ends the open transaction."""
        return nullcontext()

    def is_missing_table(self, error: Error) -> bool:
        """Say whether the error is this database's for a table or a column that does not exist."""
        return False

    # A cluster's sessions

    def connect_in_time(self, connect: Callable[[], Any], timeout: float | None) -> Any:
        """Return the driver's new connection, or raise once its `connect_timeout` is over."""
        return connect()

    def descriptor_of(self, driver: Any) -> int:
        """Return the descriptor of the socket under a driver's connection."""
        return int(driver.fileno())

    def session_id_of(self, driver: Any) -> int | None:
        """Return the id that a driver's connection was given, which a pooler may have made up."""
        return None

    def open_session(self, connection: Any, tags: list[int]) -> int | None:
        """Tag a cluster's new connection for `end_sessions`. Return its session's id, if it has a session to itself."""
        return None

    def end_sessions(self, tag: int, among: Container[int] | None = None) -> None:
        """End the other sessions with this tag. A server keeps their locks for as long as it hears no hang-up."""

    def activity_of(self, other: Any) -> Activity:
        """Say what is holding up the call that another thread is making on its connection."""
        return Activity.RUNNING

    def cancel_query(self, session_id: int) -> None:
        """Make the query that another session is running fail."""

    def notify(self, lane: str) -> None:
        """Tell every cluster that a lane has new work, if the database can."""

    def listen(self) -> Subscription | None:
        """Subscribe this thread's connection to `notify`. Return None if no notification can reach it."""
        return None

    # The schema

    def json_type_is_lossy(self, connection: Any) -> bool:
        """Say whether the database's JSON type gives back other numbers than it was given."""
        return False

    def narrow_character_sets(self, tables: Sequence[str]) -> set[str]:
        """Return the character sets that cannot hold all of Unicode, among the connection's and these tables'."""
        return set()

    def exact_collation(self, connection: Any) -> str | None:
        """Return the collation under which a text equals only itself, or None if the default one will do."""
        return None

    def exactly(self, connection: Any, column: str) -> str:
        """Return SQL for a text column of the site's that equals only the same text, whatever its collation."""
        return f"{column} COLLATE {connection.ops.quote_name(self.exact_collation(connection) or 'BINARY')}"


def columns_of(model: type[Model], rows: Sequence[Values]) -> dict[str, list[Any]]:
    """Return the rows' values as the driver takes them, by quoted column name. The id is left out."""
    wrapper = connections[DEFAULT_DB_ALIAS]
    columns = {}
    for name, first in rows[0].items():
        if name != "id":
            prepare = (field := field_of(model, name)).get_db_prep_save
            usual = prepare(first, wrapper)  # Most columns have one value in all the rows.
            values = [usual if row[name] is first else prepare(row[name], wrapper) for row in rows]
            columns[wrapper.ops.quote_name(field.column)] = values
    return columns


def _insert_of(model: type[Model], rows: Sequence[Values]) -> tuple[str, list[Any]]:
    """`bulk_create` takes several times longer to build this statement than the database takes to run it."""
    assert "id" not in rows[0]
    defaults = defaults_of(model, rows[0])
    columns = columns_of(model, [defaults | row for row in rows])
    values = ", ".join([f"({', '.join(['%s'] * len(columns))})"] * len(rows))
    text = f"INSERT INTO {model._meta.db_table} ({', '.join(columns)}) VALUES {values}"
    return text, list(chain.from_iterable(zip(*columns.values(), strict=True)))


def execute(text: str, parameters: Any = None) -> None:
    with connection.cursor() as cursor:
        cursor.execute(text, parameters)


def fetch(text: str, parameters: Any = None) -> list[tuple[Any, ...]]:
    with connection.cursor() as cursor:
        cursor.execute(text, parameters)
        return list(cursor.fetchall())
