"""The store for PostgreSQL, where one statement completes an execution, claims the next, and starts it."""

from collections.abc import Sequence

from scheduled_actions.engine import Claimant, ClaimedJob, Job, Ref, bulk, claiming, clock, waking
from scheduled_actions.engine.db.postgresql.sql import CHANNEL, CLAIMED_COLUMNS, JOB, claimed, claimed_next, records
from scheduled_actions.engine.db.postgresql.statements import Statement, array
from scheduled_actions.jobs import REF_KIND, TASK_LANE
from scheduled_actions.store.interface import Claim, Completion, NewTasks
from scheduled_actions.store.portable import PAUSED, PortableStore

EXECUTION_ID = f"substr(ref, {len(Ref.prefix(REF_KIND)) + 1})::bigint"  # Of a job.
END = {"id": "bigint", "result": "jsonb", "started_at": "timestamptz", "ended_at": "timestamptz"}


def _complete_and(claim: str) -> Statement:
    """Build the statement around one way of claiming.

    It leaves the completion to the caller whenever more than the status would follow from it: if the job was
    cancelled, if a workflow waits for it, or if its instance has failures or skips to recover from.
    """
    text = f"""
    WITH RECURSIVE {claim},
    finished AS (
        DELETE FROM {JOB}
        WHERE id = %(done)s::bigint AND claim = %(done_claim)s::bigint AND NOT cancelled AND NOT watched
            AND (
                SELECT failing_since IS NOT NULL OR skips > 0 FROM scheduled_actions_actioninstance WHERE id = key
            ) IS NOT TRUE
        RETURNING {EXECUTION_ID} AS execution
    ),
    completed AS (
        UPDATE scheduled_actions_execution
        SET status = 'completed', ended_at = to_timestamp(%(now)s::float8), result = %(result)s::jsonb, error = ''
        WHERE id = (SELECT execution FROM finished)
    ),
    started AS (
        UPDATE scheduled_actions_execution
        SET status = 'running', started_at = to_timestamp(%(now)s::float8), attempt = (SELECT tries + 1 FROM claimed)
        WHERE id = (SELECT {EXECUTION_ID} FROM claimed WHERE code = %(known)s::text)
    )
    SELECT EXISTS (SELECT FROM finished), {CLAIMED_COLUMNS} FROM (SELECT) one LEFT JOIN claimed job ON true
    """
    return Statement("complete_and_start", text, by_index=True)


complete_and_start_best = _complete_and(claimed(f"ARRAY({PAUSED})"))
complete_and_start_next = _complete_and(claimed_next(f"ARRAY({PAUSED})"))

claim_and_start_tasks = Statement(
    "claim_and_start_tasks",
    f"""
    WITH RECURSIVE {claimed(f"ARRAY({PAUSED})")},
    starting AS (
        SELECT {EXECUTION_ID} AS id, tries FROM claimed WHERE code = ANY(%(to_start)s::text[]) AND crashes = 0
    ),
    started AS (
        UPDATE scheduled_actions_execution execution
        SET status = 'running', started_at = to_timestamp(%(now)s::float8), attempt = starting.tries + 1
        FROM starting WHERE execution.id = starting.id
    )
    SELECT {CLAIMED_COLUMNS} FROM claimed job
    """,
    by_index=True,
)

# It leaves to the caller the jobs that are cancelled, that a workflow waits for, or that someone has locked.
complete_tasks = Statement(
    "complete_tasks",
    f"""
    WITH finished AS (
        DELETE FROM {JOB} WHERE id = ANY(ARRAY(
            SELECT id FROM {JOB}
            WHERE id = ANY(%(ids)s::bigint[]) AND claim = %(claim)s::bigint AND NOT cancelled AND NOT watched
            FOR UPDATE SKIP LOCKED
        )) RETURNING id, {EXECUTION_ID} AS execution
    ),
    completed AS (
        UPDATE scheduled_actions_execution execution
        SET status = 'completed', result = r.result, error = '', started_at = r.started_at, ended_at = r.ended_at
        FROM {records("ends", END)}
        WHERE execution.id = ANY(ARRAY(SELECT execution FROM finished)) AND execution.id = r.id
    )
    SELECT id FROM finished
    """,
    by_index=True,
)

# Its values are named after the fields.
insert_task = Statement(
    "insert_task",
    f"""
    WITH execution AS (
        INSERT INTO scheduled_actions_execution
            (action, parameters, task, scheduled_for, aged_from, status, triggered, missed, attempt, error, log)
        VALUES (%(action)s, %(parameters)s, %(task)s, %(scheduled_for)s, %(aged_from)s, 'queued', false, 0, 0, '', '')
        RETURNING id
    ),
    job AS (
        INSERT INTO {JOB} (state, lane, queue, priority, code, payload, context, due_at, wake_at, batch, ref)
        VALUES (
            %(state)s, %(lane)s, %(queue)s, %(priority)s, %(code)s, %(payload)s, %(context)s, %(due_at)s, %(wake_at)s,
            %(batch)s, '{Ref.prefix(REF_KIND)}' || (SELECT id FROM execution)
        )
    )
    SELECT id, CASE WHEN %(notify)s::boolean THEN pg_notify('{CHANNEL}', %(wakes)s::text) END FROM execution
    """,
)

first_held = Statement(
    "first_held",
    f"""
    SELECT name, id FROM unnest(%(queues)s::text[]) name, LATERAL (
        SELECT id FROM {JOB} WHERE state = {Job.State.HELD:d} AND lane = '{TASK_LANE}' AND queue = name
        ORDER BY priority, id LIMIT 1
    ) first
    """,
    by_index=True,
)


class PostgreSQLStore(PortableStore):
    completes_with_claim = True

    def claim(
        self, queues: Sequence[str] | None, known_code: str, completion: Completion | None, who: Claimant
    ) -> Claim:
        done, result, follow = completion or (None, None, False)
        completed, *columns = (complete_and_start_next if follow else complete_and_start_best)(
            done=done and done.id,
            done_claim=done and done.claim,
            result=None if result is None else bulk.dumps(result),
            now=clock.time(),
            known=known_code,
            queue=done and done.queue,
            priority=done and done.priority,
            after=done and done.id,
            limit=1,
            queues=queues,
            **who._asdict(),
        )[0]
        job = None if columns[0] is None else ClaimedJob._make(columns)
        return Claim(job, job is not None and job.code == known_code, completed)

    def insert_tasks(self, new: NewTasks) -> list[int]:
        if len(new.payloads) > 1:
            return super().insert_tasks(new)
        inline = waking.can_notify_inline()
        as_json = {"task": bulk.dumps(new.execution["task"]), "parameters": bulk.dumps(new.parameters[0])}
        values = new.execution | new.job | as_json
        ((pk, _),) = insert_task(**values, payload=new.payloads[0], notify=inline, wakes=new.wakes)
        if not inline:
            waking.wake(new.wakes)
        return [pk]

    def claim_tasks(
        self, queues: Sequence[str] | None, limit: int, to_start: Sequence[str], who: Claimant
    ) -> list[ClaimedJob]:
        rows = claim_and_start_tasks(queues=queues, limit=limit, to_start=to_start, now=clock.time(), **who._asdict())
        return claiming.in_order(map(ClaimedJob._make, rows))

    def complete_tasks(self, jobs: Sequence[ClaimedJob], ends: Sequence[bulk.Values]) -> set[int]:
        completed: set[int] = set()
        ids = {end["id"]: job.id for job, end in zip(jobs, ends, strict=True) if job.key is None and not job.batch}
        for batch, text in bulk.batches([end for end in ends if end["id"] in ids], len(ends)):
            rows = complete_tasks(ids=array(ids[end["id"]] for end in batch), claim=jobs[0].claim, ends=text)
            completed.update(pk for (pk,) in rows)
        return completed

    def first_held(self, queues: Sequence[str]) -> dict[str, int]:
        return dict(first_held(queues=queues))
