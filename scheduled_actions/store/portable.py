"""The store for any database, on the ORM."""

from collections.abc import Sequence
from contextlib import nullcontext

from django.db import connection
from django.db.transaction import atomic

from scheduled_actions.engine import Claimant, ClaimedJob, bulk, claiming, clock, db, waking
from scheduled_actions.jobs import TASK_LANE, execution_id, execution_ref
from scheduled_actions.models import Execution, Job, PausedQueue
from scheduled_actions.store.interface import Claim, Completion, NewTasks, Store

PAUSED = f"SELECT name FROM {PausedQueue._meta.db_table}"


class PortableStore(Store):
    completes_with_claim = False

    def claim(
        self, queues: Sequence[str] | None, known_code: str, completion: Completion | None, who: Claimant
    ) -> Claim:
        return Claim(next(iter(claiming.claim(who, 1, _unpaused(who.lane, queues))), None))

    def insert_tasks(self, new: NewTasks) -> list[int]:
        with atomic(savepoint=False):
            ids = bulk.insert(Execution, [{"parameters": each} for each in new.parameters], **new.execution)
            jobs = [{"ref": execution_ref(pk), "payload": text} for pk, text in zip(ids, new.payloads, strict=True)]
            bulk.insert(Job, jobs, **new.job)
            waking.wake(new.wakes)
        return ids

    def claim_tasks(
        self, queues: Sequence[str] | None, limit: int, to_start: Sequence[str], who: Claimant
    ) -> list[ClaimedJob]:
        with db.transaction() if to_start else nullcontext():
            jobs = claiming.claim(who, limit, _unpaused(who.lane, queues))
            starting = [job for job in jobs if job.code in to_start and not job.crashes]
            for tries in {job.tries for job in starting}:
                ids = [execution_id(job.ref) for job in starting if job.tries == tries]
                started = Execution.objects.filter(pk__in=ids)
                started.update(status=Execution.Status.RUNNING, started_at=clock.now(), attempt=tries + 1)
        return jobs

    def complete_tasks(self, jobs: Sequence[ClaimedJob], ends: Sequence[bulk.Values]) -> set[int]:
        return set()

    def first_held(self, queues: Sequence[str]) -> dict[str, int]:
        """Read as many rows as there are queues, then go on with the queues that a long one kept out."""
        held = Job.objects.filter(state=Job.State.HELD, lane=TASK_LANE)
        found: dict[str, int] = {}
        while left := [name for name in queues if name not in found]:
            by_queue = ["queue"] if len(left) > 1 else []  # To order by a single name, MariaDB would sort all its rows.
            rows = list(
                held.filter(queue__in=left)
                .order_by(*by_queue, "priority", "pk")
                .values_list("queue", "pk")[: len(left)]
            )
            found |= dict(reversed(rows))
            if len(rows) < len(left):
                break
        return found


def _unpaused(lane: str, queues: Sequence[str] | None) -> Sequence[str] | None:
    """Narrow the queues to claim from. This precedes every claim, and the ORM would take ten times as long."""
    with connection.cursor() as cursor:
        cursor.execute(PAUSED)
        paused = {name for (name,) in cursor.fetchall()}
    if not paused:
        return queues
    return [name for name in (claiming.queues_with_work(lane) if queues is None else queues) if name not in paused]
