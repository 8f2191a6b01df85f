"""The app's hand-written SQL, for PostgreSQL. `running.reading` and `running.writes` use the ORM elsewhere."""

from collections.abc import Sequence

from scheduled_actions.engine.sql import FINISHED, JOB, READY, Columns, records
from scheduled_actions.engine.statements import Statement

LANE = "workflows"
STEPS, MAIL = "", "mail"  # The lane's two queues.
UNIT, WAIT, EVENT = "workflows_workunit", "workflows_wait", "workflows_queuedevent"
GATE = 0x70616365_6C696E65  # The advisory lock of the worker that is matching.

# In the order of the model's fields.
UNIT_COLUMNS = """
    id, name, key, status, step, needs, state::text, branches::text, received::text, error, turn, watched,
    subject_type, subject_id, context, started_at, changed_at, wake_at, ended_at
"""

start = Statement(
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
        SELECT {READY}, started_at, '{LANE}', '{STEPS}', %(code)s::text, %(ref)s::text || id, '0', context FROM unit
    )
    SELECT id FROM unit
    """,
)

# `FOR UPDATE` leaves out what the gate's last holder dealt with while this waited. The commit need not be flushed:
# one that is lost takes all of its effects with it, and a step that commits after it flushes both.
take_mail = Statement(
    "take_mail",
    f"""
    SELECT id, payload, context, EXISTS (
        SELECT FROM {JOB} WHERE state = {READY} AND lane = '{LANE}' AND queue = '{STEPS}'
    )
    FROM {JOB}
    WHERE state = {READY} AND lane = '{LANE}' AND queue = '{MAIL}' AND (
        SELECT pg_advisory_xact_lock({GATE})::text || CASE WHEN %(lease)s::int > 0 THEN
            set_config('idle_in_transaction_session_timeout', %(lease)s::int::text, true)
            || set_config('synchronous_commit', 'off', true)
        ELSE '' END
    ) IS NOT NULL
    ORDER BY priority, id LIMIT %(limit)s::int FOR UPDATE
    """,
    by_index=True,
)

# These two follow `take_mail` in its transaction, so the planner is pinned already.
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


def writes(
    deletes: Sequence[tuple[str, str]],
    inserts: Sequence[tuple[str, Columns]],
    unit_updates: Sequence[Columns],
    finishes: bool,
    strict: bool,
) -> Statement:
    """Build one statement of many writes, whose values are `d0`, `i0`, `u0` with `k0`, and so on.

    Each row of its result is a kind and an id: "finished" and "inserted" for jobs, "updated" or "watched" for units.
    If `strict`, it divides by zero unless there are `expected` such rows.
    """
    parts = [FINISHED] if finishes else []
    results = ["SELECT 'finished', id FROM finished"] if finishes else ["SELECT '', 0 WHERE false"]
    for n, (table, column) in enumerate(deletes):
        parts.append(f"d{n} AS (DELETE FROM {table} WHERE {column} = ANY(%(d{n})s::bigint[]))")
    for n, (table, columns) in enumerate(inserts):
        names = ", ".join(f'"{name}"' for name in columns)
        parts.append(f"i{n} AS (INSERT INTO {table} ({names}) SELECT * FROM {records(f'i{n}', columns)} RETURNING id)")
        if "claim" in columns:
            results.append(f"SELECT 'inserted', id FROM i{n}")
    for n, columns in enumerate(unit_updates):
        changes = ", ".join(f'"{name}" = r."{name}"' for name in columns if name not in ("id", "was"))
        parts.append(
            f"u{n} AS (UPDATE {UNIT} t SET {changes} FROM {records(f'u{n}', columns)}"
            f" WHERE t.id = ANY(%(k{n})s::bigint[]) AND t.id = r.id AND t.turn = r.was RETURNING t.id, t.watched)"
        )
        results.append(f"SELECT CASE WHEN watched THEN 'watched' ELSE 'updated' END, id FROM u{n}")
    result = " UNION ALL ".join(results)
    if strict:
        result = f"SELECT 1 / (count(*) = %(expected)s::int)::int FROM ({result}) AS written"
    # One that finishes no job may be in a caller's transaction, whose planner is not ours to pin.
    return Statement("writes", f"WITH {', '.join(parts)} {result}", by_index=finishes)
