"""Claims the pulls of many queues, with their twins, in one round trip to PostgreSQL."""

from collections import defaultdict
from collections.abc import Mapping

from pulling.provider import providers
from pulling.queues import ACCOUNT_LANE, RESPONSE_LANE, SEPARATOR
from pulling.running.store.portable import MOST_TWINS, NO_PRIORITY, Claims, PortableStore, Wanted
from scheduled_actions.engine import Claimant, ClaimedJob, Job, bulk, claiming, clock
from scheduled_actions.engine.db.postgresql import statements
from scheduled_actions.engine.db.postgresql.sql import CLAIMED_COLUMNS, JOB, READY, RUNNABLE_HERE, RUNNING, TAKE
from scheduled_actions.engine.db.postgresql.statements import Statement

# Two claims of one queue must not overlap, or each could take a twin that the other does not see.
# Every claim locks in the same order, so two cannot wait on each other.
_lock_queues = Statement(
    "lock_queues",
    """
    SELECT pg_advisory_xact_lock(key)
    FROM (SELECT hashtextextended(json_object_keys(%(wanted)s::json), 0) AS key ORDER BY 1) keys
    """,
)

_UNEXPIRED = "(expires_at IS NULL OR expires_at > to_timestamp(%(now)s::float8))"

# `wanted` maps each queue to the fields of `Wanted`.
_ALLOWED_BY_FEED = "priority <= coalesce((limits -> 2 ->> code)::bigint, priority)"
_HELD = int(Job.State.HELD)


def _claim_statement(state: int) -> Statement:
    """A key that waits in several queues is taken from one only.

    `state + 0` keeps the planner on the key's index, and `OFFSET 0` keeps a lookup from becoming a join.
    """
    text = f"""
    WITH best AS MATERIALIZED (
        SELECT head.*, sum(size) OVER (ORDER BY priority, id ROWS UNBOUNDED PRECEDING) - size AS bytes_before
        FROM jsonb_each(%(wanted)s::jsonb) wanted(name, limits), LATERAL (
            SELECT id, key, queue, priority, octet_length(payload) AS size FROM {JOB} job
            WHERE state = {state} AND {RUNNABLE_HERE} AND queue = wanted.name AND {_UNEXPIRED}
                AND priority <= (limits ->> 1)::bigint AND {_ALLOWED_BY_FEED}
                AND NOT EXISTS (
                    SELECT FROM {JOB} twin WHERE twin.key = job.key
                        AND (twin.state + 0 = {RUNNING} OR twin.lane = '{RESPONSE_LANE}' AND twin.lane <> job.lane)
                    OFFSET 0
                )
            ORDER BY priority, id LIMIT (limits ->> 0)::int FOR UPDATE SKIP LOCKED
        ) head
        WHERE %(known_open)s::bool OR EXISTS (
            SELECT FROM pulling_providerstate
            WHERE name = wanted.name AND enabled AND failing_since IS NULL AND allowances IS NULL
                AND coalesce(paused_until <= to_timestamp(%(now)s::float8), true)
                AND coalesce(credentials_version = (limits ->> 4)::bigint, true)
            OFFSET 0
        )
    ),
    first_twins AS MATERIALIZED (
        SELECT DISTINCT ON (key) id, key, queue FROM best
        WHERE key IS NOT NULL AND bytes_before < %(max_bytes)s::bigint ORDER BY key, priority, id
    )
    {TAKE} WHERE id = ANY(
        ARRAY(SELECT id FROM best WHERE key IS NULL AND bytes_before < %(max_bytes)s::bigint)
        || ARRAY(SELECT id FROM first_twins)
        || ARRAY(
            SELECT twin.id FROM first_twins, LATERAL (
                SELECT id FROM {JOB}
                WHERE key = first_twins.key AND id <> first_twins.id AND lane = %(lane)s::text
                    AND queue = first_twins.queue AND state + 0 = {state} AND {_UNEXPIRED}
                FOR UPDATE SKIP LOCKED
            ) twin LIMIT {MOST_TWINS}
        )
    ) RETURNING {CLAIMED_COLUMNS}
    """
    return Statement("claim_pulls", text, by_index=True)


_claim_ready, _claim_held = _claim_statement(READY), _claim_statement(_HELD)

_BEST_HELD = f"SELECT priority FROM {JOB} WHERE state = {_HELD} AND lane = '{ACCOUNT_LANE}' AND queue = wanted.name"
_best_held = Statement(
    "best_held",
    f"""
    SELECT name, best.priority, CASE WHEN limits -> 2 = '{{}}' THEN best.priority
        ELSE ({_BEST_HELD} AND {_ALLOWED_BY_FEED} ORDER BY priority, id LIMIT 1) END
    FROM jsonb_each(%(wanted)s::jsonb) wanted(name, limits), LATERAL ({_BEST_HELD} ORDER BY priority, id LIMIT 1) best
    """,
    by_index=True,
)


_add_accounts = Statement(
    "add_accounts",
    """
    INSERT INTO pulling_accountstate (provider, key, enabled, pause_reason, next_slot, buckets, base_url, answered)
    SELECT %(provider)s::text, new.key, true, '', 0, '{}', '', false
    FROM json_array_elements_text(%(keys)s::json) new(key)
    WHERE NOT EXISTS (SELECT FROM pulling_accountstate WHERE key = new.key AND %(names)s::jsonb ? provider OFFSET 0)
    ORDER BY 2 ON CONFLICT DO NOTHING RETURNING 1
    """,
    by_index=True,
)


class PostgreSQLStore(PortableStore):
    def claim(self, who: Claimant, wanted: Mapping[str, Wanted], max_bytes: int) -> Claims:
        if any(each.from_the_end for each in wanted.values()):  # That is rare, so the ORM will do.
            _lock_queues(wanted=bulk.dumps(dict.fromkeys(wanted)))
            return super().claim(who, wanted, max_bytes)
        held = {name: each for name, each in wanted.items() if SEPARATOR in name and who.lane != RESPONSE_LANE}
        ready = {name: each for name, each in wanted.items() if name not in held}
        claims = _claim_at_once(who, ready, max_bytes, known_open=True)
        return claims | _claim_at_once(who._replace(lane=ACCOUNT_LANE), held, max_bytes, known_open=True)

    def claim_if_open(self, who: Claimant, wanted: Mapping[str, Wanted], max_bytes: int) -> Claims:
        return _claim_at_once(who, wanted, max_bytes, known_open=False)

    def best_held(self, wanted: Mapping[str, Wanted]) -> dict[str, tuple[int, int]]:
        rows = _best_held(wanted=_as_json(wanted)) if wanted else ()
        return {name: (of_all, NO_PRIORITY if allowed is None else allowed) for name, of_all, allowed in rows}

    def add_accounts(self, provider: str, keys: list[str]) -> None:
        if keys:
            _add_accounts(provider=provider, names=bulk.dumps(providers.names(provider)), keys=bulk.dumps(keys))


def _claim_at_once(who: Claimant, wanted: Mapping[str, Wanted], max_bytes: int, *, known_open: bool) -> Claims:
    if not wanted:
        return {}
    text, is_held = _as_json(wanted), who.lane == ACCOUNT_LANE
    values = {"wanted": text, "known_open": known_open, "max_bytes": max_bytes, "now": clock.time(), **who._asdict()}
    # Accounts' pulls are claimed only under their provider's row lock, so their queues need no locks of their own.
    calls = (
        [_claim_held.given(**values)] if is_held else [_lock_queues.given(wanted=text), _claim_ready.given(**values)]
    )
    claims = defaultdict(list)
    for job in claiming.in_order(map(ClaimedJob._make, statements.run(*calls))):
        claims[job.queue].append(job)
    return claims


def _as_json(wanted: Mapping[str, Wanted]) -> str:
    return bulk.dumps({name: [*each] for name, each in wanted.items()})
