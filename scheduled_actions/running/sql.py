"""The action lane's hand-written SQL, for PostgreSQL."""

from scheduled_actions.engine.sql import CLAIMED, CLAIMED_COLUMNS, CLAIMED_NEXT, JOB
from scheduled_actions.engine.statements import Statement
from scheduled_actions.models.execution import REF


def _complete_and(claimed: str) -> Statement:
    """One commit a job: complete the last, if there is nothing more to its end than that, and start the next."""
    text = f"""
    WITH RECURSIVE {claimed},
    finished AS (
        DELETE FROM {JOB}
        WHERE id = %(done)s::bigint AND claim = %(done_claim)s::bigint AND NOT cancelled AND NOT watched
            AND (
                SELECT failing_since IS NOT NULL OR skips > 0 FROM scheduled_actions_actioninstance WHERE id = key
            ) IS NOT TRUE
        RETURNING substr(ref, {len(REF) + 1})::bigint AS execution
    ),
    completed AS (
        UPDATE scheduled_actions_execution
        SET status = 'completed', ended_at = to_timestamp(%(now)s::float8), result = %(result)s::jsonb, error = ''
        WHERE id = (SELECT execution FROM finished)
    ),
    started AS (
        UPDATE scheduled_actions_execution
        SET status = 'running', started_at = to_timestamp(%(now)s::float8), attempt = (SELECT tries + 1 FROM claimed)
        WHERE id = (SELECT substr(ref, {len(REF) + 1})::bigint FROM claimed WHERE code = %(known)s::text)
    )
    SELECT EXISTS (SELECT FROM finished), {CLAIMED_COLUMNS} FROM (SELECT) one LEFT JOIN claimed job ON true
    """
    return Statement("complete_and_start", text, by_index=True)


complete_and_start_best = _complete_and(CLAIMED)
complete_and_start_next = _complete_and(CLAIMED_NEXT)
