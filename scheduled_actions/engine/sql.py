"""The engine's hand-written SQL. The statements are PostgreSQL's; `queue` uses the ORM on other databases."""

from collections.abc import Container, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

from django.db import OperationalError, connection

from scheduled_actions.conf import conf
from scheduled_actions.engine.statements import Session, Statement, on_postgresql, session

CHANNEL = "paceline"
JOB = "scheduled_actions_job"
READY, RUNNING = 1, 2
MOST_TWINS = 10_000  # In one claim.

Columns = Mapping[str, str]  # Names, with their types.

CLAIMED_COLUMNS = """
    job.id, job.claim, job.queue, job.code, job.priority, job.key, job.ref, job.payload, job.context, job.tries,
    job.snoozes, job.crashes, job.verdict, date_part('epoch', job.due_at)
"""

READY_HERE = f"""
    state = {READY} AND lane = %(lane)s::text
    AND NOT code = ANY(ARRAY(SELECT code FROM scheduled_actions_missingcode WHERE cluster = %(cluster)s::bigint))
"""

# Steps through the index from one queue's name to the next, so a long queue costs no more than a short one.
QUEUES = f"""
    queues(name) AS (
        SELECT (SELECT queue FROM {JOB} WHERE state = {READY} AND lane = %(lane)s::text ORDER BY queue LIMIT 1)
        UNION ALL
        SELECT (
            SELECT queue FROM {JOB} WHERE state = {READY} AND lane = %(lane)s::text AND queue > name
            ORDER BY queue LIMIT 1
        ) FROM queues WHERE name IS NOT NULL
    )
"""

TAKE = f"""
    UPDATE {JOB} job
    SET state = {RUNNING}, cluster = %(cluster)s::bigint, shift = %(shift)s::bigint, claim = %(claim)s::bigint
"""

# The common table expressions that claim the best jobs over a lane's queues.
CLAIMED = f"""
    {QUEUES},
    claimed AS (
        {TAKE} WHERE id = ANY(ARRAY(
            SELECT id FROM queues, LATERAL (
                SELECT id, priority FROM {JOB} WHERE {READY_HERE} AND queue = name
                ORDER BY priority, id LIMIT %(limit)s::int FOR UPDATE SKIP LOCKED
            ) head
            WHERE name IS NOT NULL AND (%(queues)s::text[] IS NULL OR name = ANY(%(queues)s::text[]))
            ORDER BY priority, id LIMIT %(limit)s::int
        )) RETURNING job.*
    )
"""

# The same for the next job of one queue and priority. It steps over the dead index entries of the jobs before, which
# until the next vacuum would cost a claim more than all the rest.
CLAIMED_NEXT = f"""
    claimed AS (
        {TAKE} WHERE id = (
            SELECT id FROM {JOB}
            WHERE {READY_HERE} AND queue = %(queue)s::text AND priority = %(priority)s::bigint
                AND id > %(after)s::bigint
            ORDER BY state, lane, queue, priority, id LIMIT 1 FOR UPDATE SKIP LOCKED
        ) RETURNING job.*
    )
"""

claim = Statement("claim", f"WITH RECURSIVE {CLAIMED} SELECT {CLAIMED_COLUMNS} FROM claimed job", by_index=True)

_QUEUE_NAMES = f"WITH RECURSIVE {QUEUES} SELECT name FROM queues WHERE name IS NOT NULL"
queues = Statement("queues", _QUEUE_NAMES, by_index=True)

# The common table expression that deletes the jobs whose claims hold. `claims` maps each id to its claim.
FINISHED = f"""
    finished AS (
        DELETE FROM {JOB}
        WHERE id = ANY(%(ids)s::bigint[]) AND claim = (%(claims)s::jsonb -> id::text)::bigint
        RETURNING *
    )
"""

finish = Statement("finish", f"WITH {FINISHED} SELECT id, watched FROM finished", by_index=True)

# Fails with a division by zero unless every claim holds, which undoes the statements sent with it.
finish_all = Statement(
    "finish_all",
    f"WITH {FINISHED} SELECT 1 / (count(*) = cardinality(%(ids)s::bigint[]))::int FROM finished",
    by_index=True,
)

notify = Statement("notify", f"SELECT pg_notify('{CHANNEL}', %(lane)s::text)")


def insert_statement(table: str, varying: Columns, shared: Columns) -> Statement:
    """Build an insert of many rows. All of them have the same values in the `shared` columns."""
    columns = ", ".join(f'"{name}"' for name in (*varying, *shared))
    source = records("rows", varying)
    if shared:
        source += f", json_to_record(%(shared)s::json) AS s({_typed(shared)})"
    return Statement("insert", f"INSERT INTO {table} ({columns}) SELECT * FROM {source} RETURNING id")


def insert_one_statement(table: str, columns: Sequence[str], notifies: bool) -> Statement:
    names = ", ".join(f'"{name}"' for name in columns)
    values = ", ".join(f"%({name})s" for name in columns)
    returning = f"id, pg_notify('{CHANNEL}', %(woken)s)" if notifies else "id"
    return Statement("insert_one", f"INSERT INTO {table} ({names}) VALUES ({values}) RETURNING {returning}")


def update_statement(table: str, varying: Columns) -> Statement:
    changes = ", ".join(f'"{name}" = r."{name}"' for name in varying if name != "id")
    return Statement(
        "update",
        f"UPDATE {table} t SET {changes} FROM {records('rows', varying)}"
        " WHERE t.id = ANY(%(ids)s::bigint[]) AND t.id = r.id RETURNING 1",
    )


def records(name: str, columns: Columns) -> str:
    """Return a table `r` of the rows that are given as JSON under this name."""
    return f"json_to_recordset(%({name})s::json) AS r({_typed(columns)})"


def _typed(columns: Columns) -> str:
    return ", ".join(f'"{name}" {kind}' for name, kind in columns.items())


def queues_on_sqlite(lane: str) -> list[str]:
    """Do as `queues` does. With no statistics, SQLite would answer a DISTINCT by reading every ready job."""
    with connection.cursor() as cursor:
        cursor.execute(_QUEUE_NAMES.replace("::text", ""), {"lane": lane})
        return [name for (name,) in cursor.fetchall()]


def update_each(table: str, columns: list[str], rows: list[list[Any]]) -> None:
    """Update rows on any database. Each row gives its values, then its id."""
    changes = ", ".join(f"{connection.ops.quote_name(column)} = %s" for column in columns)
    with connection.cursor() as cursor:
        cursor.executemany(f"UPDATE {table} SET {changes} WHERE id = %s", rows)


def writing_by_index() -> AbstractContextManager[None]:
    """Keep MariaDB from scanning a small table to change most of it: a scan waits for every uncommitted insert."""
    on_mariadb = connection.vendor == "mysql" and connection.mysql_is_mariadb  # type: ignore[attr-defined]
    return connection.execute_wrapper(_by_index) if on_mariadb else nullcontext()


def _by_index(execute: Any, text: str, *rest: Any) -> Any:
    if text.startswith(("UPDATE", "DELETE FROM")) and " WHERE " in text and "SELECT" not in text:
        # Safe mode prefers any index to a scan, and the limit keeps it from refusing a statement that has none.
        text = f"SET STATEMENT sql_safe_updates = 1 FOR {text} LIMIT {2**63}"
    return execute(text, *rest)


def database_time() -> float:
    postgresql = "SELECT date_part('epoch', clock_timestamp())"
    mysql = "SELECT TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6)) / 1e6"
    return float(_ask(postgresql if on_postgresql() else mysql))


def bound_transaction() -> None:
    """Have PostgreSQL end this transaction if its process freezes or its machine vanishes."""
    if on_postgresql():
        _ask(f"SELECT set_config('idle_in_transaction_session_timeout', '{conf().LEASE * 1000:.0f}', true)")


def bound_session() -> None:
    """Do as `bound_transaction` does, for a MySQL connection that never runs user code."""
    if connection.vendor == "mysql":
        with connection.cursor() as cursor:
            cursor.execute(f"SET SESSION wait_timeout = {max(conf().LEASE, 2):.0f}")


def free_session() -> None:
    """Undo `bound_session`."""
    if connection.vendor == "mysql":
        with connection.cursor() as cursor:
            cursor.execute("SET SESSION wait_timeout = DEFAULT")


def open_session(wrapper: Any, tags: list[int]) -> Session | None:
    """Describe a cluster's new connection, and tag it for `end_sessions`. Behind a pooler there is no session."""
    raw = wrapper.connection
    if wrapper.vendor == "mysql":
        with wrapper.cursor() as cursor:
            cursor.execute("DO " + ", ".join(f"GET_LOCK('paceline:{tag:d}:{raw.thread_id():d}', 0)" for tag in tags))
        return Session(raw.thread_id())
    if wrapper.vendor != "postgresql":
        return None
    with wrapper.cursor() as cursor:
        cursor.execute("SELECT pg_backend_pid()")
        if cursor.fetchone()[0] != raw.info.backend_pid:
            return None
        # Without this, the query of a killed worker runs on, and may commit.
        cursor.execute("SET client_connection_check_interval = 500")
        cursor.execute("SELECT " + ", ".join(f"pg_try_advisory_lock_shared({tag:d})" for tag in tags))
    if not (hasattr(raw, "pgconn") and wrapper.Database.Pipeline.is_supported()):  # psycopg2, or an old libpq.
        return Session(raw.info.backend_pid)
    from scheduled_actions.engine.pipeline import Pipeline

    return Session(raw.info.backend_pid, Pipeline(raw))


def end_sessions(tag: int, among: Container[int] | None = None) -> None:
    """End the other sessions with this tag. The server keeps their locks for as long as it hears no hang-up."""
    if connection.vendor == "sqlite":
        return
    postgresql = f"""
        SELECT pid FROM pg_locks JOIN pg_stat_activity USING (pid)
        WHERE locktype = 'advisory' AND classid = {tag >> 32:d} AND objid = {tag % 2**32:d}
            AND usename = session_user AND pid <> pg_backend_pid()
    """
    mysql = f"""
        SELECT id FROM information_schema.processlist
        WHERE IS_USED_LOCK(CONCAT('paceline:{tag:d}:', id)) AND id <> CONNECTION_ID()
    """
    with connection.cursor() as cursor:
        cursor.execute(postgresql if on_postgresql() else mysql)
        for (session_id,) in cursor.fetchall():
            if among is None or session_id in among:
                with suppress(OperationalError):  # MySQL's answer if it has just ended by itself.
                    cursor.execute(("SELECT pg_terminate_backend(%d)" if on_postgresql() else "KILL %d") % session_id)


def listen() -> bool:
    """Subscribe this thread's connection to wake-ups, and say whether any can come."""
    with connection.cursor() as cursor:
        if possible := on_postgresql() and session() is not None:
            cursor.execute(f"LISTEN {CHANNEL}")
    return possible


def cancel_query(session_id: int) -> None:
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT pg_cancel_backend({session_id:d})" if on_postgresql() else f"KILL QUERY {session_id:d}")


def vacuum_often(_: Any, schema_editor: Any) -> None:
    """Vacuum the queue by its churn, not its size: a million jobs due tomorrow must not let dead rows pile up."""
    if schema_editor.connection.vendor == "postgresql":
        schema_editor.execute(
            f"ALTER TABLE {JOB} SET (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000,"
            " autovacuum_vacuum_cost_delay = 0, vacuum_truncate = false)"
        )


def _ask(query: str) -> Any:
    with connection.cursor() as cursor:
        cursor.execute(query)
        return cursor.fetchone()[0]
