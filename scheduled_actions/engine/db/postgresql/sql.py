"""The engine's hand-written SQL for PostgreSQL, and the fragments that stores build their own from."""

from collections.abc import Mapping, Sequence
from typing import Any

from scheduled_actions.engine.db.claims import JOB as JOB
from scheduled_actions.engine.db.claims import READY as READY
from scheduled_actions.engine.db.claims import RUNNING as RUNNING
from scheduled_actions.engine.db.claims import ClaimedJob
from scheduled_actions.engine.db.postgresql.statements import CLAIM_LOST_MESSAGE, Statement, array
from scheduled_actions.engine.db.rows import dumps

CHANNEL = "paceline"

Columns = Mapping[str, str]  # Names, with their types.

# The fields of `ClaimedJob`, in order. `verdict` is the column of `Job.stop_reason`.
CLAIMED_COLUMNS = """
    job.id, job.claim, job.queue, job.code, job.priority, job.key, job.ref, job.payload, job.context, job.tries,
    job.snoozes, job.renewals, job.crashes, job.verdict,
    date_part('epoch', job.due_at), date_part('epoch', job.outage_at), job.batch
"""

# True of the jobs of a lane whose code this cluster is not known to lack, and of the ready ones among them.
RUNNABLE_HERE = """
    lane = %(lane)s::text
    AND NOT code = ANY(ARRAY(SELECT code FROM scheduled_actions_missingcode WHERE cluster = %(cluster)s::bigint))
"""
READY_HERE = f"state = {READY} AND {RUNNABLE_HERE}"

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


def claimed(paused: str = "'{}'") -> str:
    """Return the common table expressions that claim the best jobs over a lane's queues, but for an array of them."""
    return f"""
    {QUEUES},
    claimed AS (
        {TAKE} WHERE id = ANY(ARRAY(
            SELECT id FROM queues, LATERAL (
                SELECT id, priority FROM {JOB} WHERE {READY_HERE} AND queue = name
                ORDER BY priority, id LIMIT %(limit)s::int FOR UPDATE SKIP LOCKED
            ) head
            WHERE name IS NOT NULL AND (%(queues)s::text[] IS NULL OR name = ANY(%(queues)s::text[]))
                AND name <> ALL({paused})
            ORDER BY priority, id LIMIT %(limit)s::int
        )) RETURNING job.*
    )
    """


def claimed_next(paused: str) -> str:
    """Return the same for the next job of one queue and priority.

    It steps over the dead index entries of the jobs before, which until the next vacuum would cost a claim more than
    all the rest.
    """
    return f"""
    claimed AS (
        {TAKE} WHERE id = (
            SELECT id FROM {JOB}
            WHERE {READY_HERE} AND queue = %(queue)s::text AND priority = %(priority)s::bigint
                AND id > %(after)s::bigint AND %(queue)s::text <> ALL({paused})
            ORDER BY state, lane, queue, priority, id LIMIT 1 FOR UPDATE SKIP LOCKED
        ) RETURNING job.*
    )
    """


claim = Statement("claim", f"WITH RECURSIVE {claimed()} SELECT {CLAIMED_COLUMNS} FROM claimed job", by_index=True)

# The best ready job of each queue, found in the same way as `QUEUES`.
_HEAD = f"SELECT queue, priority, id FROM {JOB} WHERE state = {READY} AND lane = %(lane)s::text"
queue_heads = Statement(
    "queue_heads",
    f"""
    WITH RECURSIVE heads AS (
        ({_HEAD} ORDER BY queue, priority, id LIMIT 1)
        UNION ALL
        SELECT next.* FROM heads, LATERAL ({_HEAD} AND queue > heads.queue ORDER BY queue, priority, id LIMIT 1) next
    )
    SELECT * FROM heads
    """,
    by_index=True,
)

# True of the jobs whose claims hold. `fences` gives its values.
_STILL_CLAIMED = "id = ANY(%(ids)s::bigint[]) AND claim = (%(claims)s::jsonb -> id::text)::bigint"

# The common table expression that deletes the jobs whose claims hold, and the same for one job.
FINISHED = f"finished AS (DELETE FROM {JOB} WHERE {_STILL_CLAIMED} RETURNING *)"
FINISHED_ONE = f"finished AS (DELETE FROM {JOB} WHERE id = %(id)s::bigint AND claim = %(claim)s::bigint RETURNING id)"

finish = Statement("finish", f"WITH {FINISHED} SELECT id, watched FROM finished", by_index=True)

# Everyone locks jobs in the order of their ids, so two transactions cannot wait on each other.
_LOCK_CLAIMED = f"SELECT id, cancelled FROM {JOB} WHERE {_STILL_CLAIMED} ORDER BY id FOR UPDATE"
lock_claimed = Statement("lock_claimed", _LOCK_CLAIMED, by_index=True)
lock_claimed_or_skip = Statement("lock_claimed", f"{_LOCK_CLAIMED} SKIP LOCKED", by_index=True)

bound_lock_waits = Statement("bound_lock_waits", "SELECT set_config('lock_timeout', %(timeout)s::text, true)")

notify = Statement("notify", f"SELECT pg_notify('{CHANNEL}', %(lane)s::text)")


def require_claims(condition: str) -> str:
    """Return an expression that fails its transaction unless this is true. `run_strictly` then raises `ClaimLost`.

    Only an error can stop a COMMIT that is sent in the same round trip. SQL has no RAISE, and a function of our own
    would need rights that a site's user may lack. So this casts a message to boolean, and the error quotes it.
    """
    return f"(CASE WHEN {condition} THEN 'true' ELSE '{CLAIM_LOST_MESSAGE}' END)::boolean"


def fences(jobs: Sequence[ClaimedJob]) -> dict[str, Any]:
    """Return the values that `FINISHED` takes: the jobs' ids, and a map from each id to its claim."""
    return {"ids": array([job.id for job in jobs]), "claims": dumps({str(job.id): job.claim for job in jobs})}


def records(name: str, columns: Columns) -> str:
    """Return a table `r` of the rows that are given as JSON under this name."""
    return f"json_to_recordset(%({name})s::json) AS r({typed(columns)})"


def typed(columns: Columns) -> str:
    return ", ".join(f'"{name}" {kind}' for name, kind in columns.items())


def vacuum_often(_: Any, schema_editor: Any) -> None:
    """Vacuum the queue by its churn, not its size: a million jobs due tomorrow must not let dead rows pile up."""
    if schema_editor.connection.vendor == "postgresql":
        schema_editor.execute(
            f"ALTER TABLE {JOB} SET (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 5000,"
            " autovacuum_vacuum_cost_delay = 0, vacuum_truncate = false)"
        )
