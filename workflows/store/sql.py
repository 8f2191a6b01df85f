"""The statements of the PostgreSQL store. The field `version` is stored in the column `turn`."""

from functools import cache
from typing import Any

from django.db.models import Model

from scheduled_actions.engine import Ref
from scheduled_actions.engine.db.postgresql.sql import FINISHED, JOB, READY, records, require_claims
from scheduled_actions.engine.db.postgresql.statements import Statement
from scheduled_actions.engine.db.postgresql.writing import column_types
from workflows.jobs import INBOX, LANE, STEPS
from workflows.models import WorkUnit
from workflows.store.writes import READ_VERSION, Names

UNIT, WAIT, EVENT = "workflows_workunit", "workflows_wait", "workflows_queuedevent"
REF_PREFIX = Ref.prefix(WorkUnit.REF_KIND)
MATCHING_LOCK = 0x70616365_6C696E65  # An advisory lock, held by the worker that is matching.

UNIT_FIELDS = WorkUnit._meta.concrete_fields
JSON_FIELDS = ("state", "branches", "received")  # Read as text, which both drivers then hand over alike.
UNIT_COLUMNS = ", ".join(
    f"{each.column}::text" if each.name in JSON_FIELDS else str(each.column) for each in UNIT_FIELDS
)

insert_unit = Statement(
    "start_unit",
    f"""
    WITH unit AS (
        INSERT INTO {UNIT} (
            name, key, status, step, needs, state, branches, error, turn, watched, subject_type, subject_id, context,
            started_at, changed_at
        ) VALUES (
            %(name)s::text, %(key)s::text, 'running', %(step)s::text, %(step)s::text, %(state)s::jsonb, '[]', '', 0,
            false, %(subject_type)s::text, %(subject_id)s::text, %(context)s::text, %(now)s::timestamptz,
            %(now)s::timestamptz
        ) ON CONFLICT (key) DO NOTHING RETURNING id, context, started_at
    ),
    job AS (
        INSERT INTO {JOB} (state, due_at, lane, queue, code, ref, payload, context)
        SELECT {READY}, started_at, '{LANE}', '{STEPS}', %(code)s::text, '{REF_PREFIX}' || id, '0', context FROM unit
    )
    SELECT id FROM unit
    """,
)

# The subquery takes the matching lock, and runs only if there is a message. While it waits, the lock's holder may
# delete messages that this statement's snapshot still has; `FOR UPDATE` reads each row again, and so leaves them out.
#
# Given `idle_ms`, the server ends the session, and so frees the lock, if this worker freezes. Nor does the commit then
# wait for the disk: if a crash loses it, the messages are back too, and any later commit of a step flushes it.
lock_inbox = Statement(
    "lock_inbox",
    f"""
    SELECT id, payload, context, EXISTS (
        SELECT FROM {JOB} WHERE state = {READY} AND lane = '{LANE}' AND queue = '{STEPS}'
    )
    FROM {JOB}
    WHERE state = {READY} AND lane = '{LANE}' AND queue = '{INBOX}' AND (
        SELECT pg_advisory_xact_lock({MATCHING_LOCK})::text || CASE WHEN %(idle_ms)s::int > 0 THEN
            set_config('idle_in_transaction_session_timeout', %(idle_ms)s::int::text, true)
            || set_config('synchronous_commit', 'off', true)
        ELSE '' END
    ) IS NOT NULL
    ORDER BY priority, id LIMIT %(limit)s::int FOR UPDATE
    """,
    by_index=True,
)

# The next two run in the transaction of `lock_inbox`, whose `by_index` still holds for them.
waiters = Statement(
    "waiters",
    f"""
    SELECT page.channel, unit_id
    FROM unnest(%(channels)s::bigint[], %(after)s::bigint[]) page(channel, after), LATERAL (
        SELECT unit_id FROM {WAIT} WHERE channel = page.channel AND unit_id > after
        ORDER BY unit_id LIMIT %(limit)s::int
    ) wait
    """,
)

# `OFFSET 0` and `|| ''` keep the planner from starting with all waits, or with all paused units, rather than the ids.
lock_paused = Statement(
    "lock_paused",
    f"""
    SELECT {UNIT_COLUMNS.replace("state::text", "CASE WHEN %(with_state)s::bool THEN state::text END")}, EXISTS (
        SELECT FROM {WAIT} wait, LATERAL (SELECT FROM {EVENT} WHERE channel = wait.channel LIMIT 1) queued
        WHERE wait.unit_id = unit.id OFFSET 0
    )
    FROM {UNIT} unit WHERE id = ANY(%(ids)s::bigint[]) AND status || '' = 'paused' FOR UPDATE SKIP LOCKED
    """,
)

units = Statement("units", f"SELECT {UNIT_COLUMNS} FROM {UNIT} WHERE id = ANY(%(ids)s::bigint[])", by_index=True)

waiting_now = Statement("waiting_now", f"SELECT unit_id, turn FROM {WAIT} WHERE channel = %(channel)s::bigint")


@cache
def writes(
    deletes: tuple[tuple[type[Model], str], ...],
    inserts: tuple[tuple[type[Model], Names], ...],
    unit_updates: tuple[Names, ...],
    finishes: bool,
    strict: bool,
) -> Statement:
    """Build one statement of many writes, whose values are named `d0`, `i0`, `u0` with its ids `k0`, and so on.

    Each row of its result is a kind and an id: "finished" or "claimed" for a job, "updated" or "watched" for a unit.
    If `strict`, it returns none of those, and fails as a lost claim unless there are `expected` of them.
    """
    parts = [FINISHED] if finishes else []
    results = ["SELECT 'finished', id FROM finished"] if finishes else ["SELECT '', 0 WHERE false"]
    for n, (model, column) in enumerate(deletes):
        parts.append(f"d{n} AS (DELETE FROM {model._meta.db_table} WHERE {column} = ANY(%(d{n})s::bigint[]))")
    for n, (model, names) in enumerate(inserts):
        parts.append(f"i{n} AS ({_insert(model, names, n)})")
        if "claim" in names:
            results.append(f"SELECT 'claimed', id FROM i{n}")
    for n, names in enumerate(unit_updates):
        parts.append(f"u{n} AS ({_update_units(names, n)})")
        results.append(f"SELECT CASE WHEN watched THEN 'watched' ELSE 'updated' END, id FROM u{n}")
    result = " UNION ALL ".join(results)
    if strict:
        result = f"SELECT {require_claims('count(*) = %(expected)s::int')} FROM ({result}) AS written"
    # `by_index` changes the planner's settings until the transaction ends. Writes that finish no job may be part of a
    # caller's transaction, whose later queries must not be affected.
    return Statement("writes", f"WITH {', '.join(parts)} {result}", by_index=finishes)


def _insert(model: type[Model], names: Names, n: int) -> str:
    columns = ", ".join(_column(model, name) for name in names)
    rows = records(f"i{n}", column_types(model, names))
    return f"INSERT INTO {model._meta.db_table} ({columns}) SELECT * FROM {rows} RETURNING id"


def _update_units(names: Names, n: int) -> str:
    changes = ", ".join(f'{_column(WorkUnit, name)} = r."{name}"' for name in names)
    rows = records(f"u{n}", {"id": "bigint", READ_VERSION: "bigint"} | column_types(WorkUnit, names))
    # The ids are given twice. With only the join, a plan made while the table was small would read all of it.
    return (
        f"UPDATE {UNIT} t SET {changes} FROM {rows}"
        f" WHERE t.id = ANY(%(k{n})s::bigint[]) AND t.id = r.id AND t.turn = r.{READ_VERSION} RETURNING t.id, t.watched"
    )


def _column(model: type[Model], name: str) -> str:
    field: Any = model._meta.get_field(name)
    return f'"{field.column}"'
