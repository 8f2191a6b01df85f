"""The pull lane's hand-written SQL, for PostgreSQL."""

from scheduled_actions.engine.sql import CLAIMED_COLUMNS, JOB, MOST_TWINS, READY, READY_HERE, RUNNING, TAKE
from scheduled_actions.engine.statements import Statement

# Two claims of one queue must not overlap, or each could take a twin that the other does not see.
# Every claim locks in the same order, so two cannot wait on each other.
lock_queues = Statement(
    "lock_queues",
    """
    SELECT pg_advisory_xact_lock(key)
    FROM (SELECT hashtextextended(json_object_keys(%(wanted)s::json), 0) AS key ORDER BY 1) keys
    """,
)

_UNEXPIRED = "(expires_at IS NULL OR expires_at > to_timestamp(%(now)s::float8))"

# `wanted` maps queues to their limits. A key that is ready in several of them is taken from one only.
# `state + 0` keeps the planner on the key's index, and `OFFSET 0` keeps a probe from becoming a join.
claim = Statement(
    "claim_pulls",
    f"""
    WITH best AS MATERIALIZED (
        SELECT head.* FROM json_each_text(%(wanted)s::json) wanted(name, most), LATERAL (
            SELECT id, key, queue, priority FROM {JOB} job
            WHERE {READY_HERE} AND queue = wanted.name AND {_UNEXPIRED}
                AND NOT EXISTS (SELECT FROM {JOB} twin WHERE twin.key = job.key AND twin.state + 0 = {RUNNING} OFFSET 0)
            ORDER BY priority, id LIMIT most::int FOR UPDATE SKIP LOCKED
        ) head
        WHERE %(cleared)s::bool OR EXISTS (
            SELECT FROM pulling_providerstate
            WHERE name = wanted.name AND enabled AND coalesce(paused_until <= statement_timestamp(), true) OFFSET 0
        )
    ),
    eldest AS MATERIALIZED (
        SELECT DISTINCT ON (key) id, key, queue FROM best WHERE key IS NOT NULL ORDER BY key, priority, id
    )
    {TAKE} WHERE id = ANY(
        ARRAY(SELECT id FROM best WHERE key IS NULL) || ARRAY(SELECT id FROM eldest) || ARRAY(
            SELECT twin.id FROM eldest, LATERAL (
                SELECT id FROM {JOB}
                WHERE key = eldest.key AND id <> eldest.id AND queue = eldest.queue AND state + 0 = {READY}
                    AND {_UNEXPIRED}
                FOR UPDATE SKIP LOCKED
            ) twin LIMIT {MOST_TWINS}
        )
    ) RETURNING {CLAIMED_COLUMNS}
    """,
    by_index=True,
)

# What `settling.end` does, for one flight with no twins that succeeded: a handler that writes pays for it each time.
# It fails with a division by zero unless the claim holds.
succeed = Statement(
    "succeed",
    f"""
    WITH finished AS (
        DELETE FROM {JOB} WHERE id = %(id)s::bigint AND claim = %(claim)s::bigint RETURNING id, due_at, tries
    ),
    history AS (
        INSERT INTO pulling_pull (
            job_id, due_at, tries, ended_at, size, elapsed, http_status, feed, method, url,
            status, duplicates, error, payload
        )
        SELECT id, due_at, tries + 1, to_timestamp(%(now)s::float8), %(size)s::bigint, %(elapsed)s::float8,
            %(http_status)s::smallint, %(feed)s::text, %(method)s::text, %(url)s::text, 'succeeded', 0, '', ''
        FROM finished
    )
    INSERT INTO pulling_tally (feed, succeeded, last_success_at)
    SELECT %(feed)s::text, 1 / count(*), to_timestamp(%(now)s::float8) FROM finished
    RETURNING 1
    """,
    by_index=True,
)
