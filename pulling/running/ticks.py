"""A schedule's tick: queues its requests, without ever piling them up."""

import logging
from collections.abc import Sequence

from django.db.models import Q

from logging_json import Logger
from pulling.feed import Feed, feeds
from pulling.models import ScheduledPull
from pulling.models.scheduled_pull import REF
from pulling.queueing import LANE, Ticket, job_values, tickets
from pulling.running import freshness
from scheduled_actions.conf import conf
from scheduled_actions.engine import bulk, clock, lanes, queue
from scheduled_actions.engine.db import transaction
from scheduled_actions.engine.errors import USER_ERRORS, describe
from scheduled_actions.engine.models import Job
from scheduled_actions.engine.queue import Claimed
from scheduled_actions.engine.shift import Shift, call

log = Logger("pulling")
WAITING = (Job.State.WAITING, Job.State.READY)


def tick(rows: Sequence[ScheduledPull]) -> None:
    """Tick these locked schedules. It runs no user code: requests that a feed supplies are left to `SupplyLane`."""
    _enqueue([(row, row.tickets) for row in rows if row.tickets is not None])
    if supplied := [row for row in rows if row.tickets is None]:
        # While the last tick's requests have not had their turn, new ones could only pile up behind them. Requests
        # for several origins are not held up by one: `SupplyLane` leaves out those of an origin that is behind.
        earlier = Job.objects.filter(ref__in=[row.ref for row in supplied if row.next_at])
        waits_for_provider = Q(plain_state=Job.State.READY) & ~Q(queue__contains="://")
        behind = set(earlier.by_key().filter(~Q(lane=LANE) | waits_for_provider).values_list("ref", flat=True))
        jobs = [{"code": row.feed, "ref": row.ref, "context": row.context} for row in supplied if row.ref not in behind]
        queue.enqueue(SupplyLane.name, jobs)
    freshness.watch({row.feed for row in rows})


def _enqueue(ticking: list[tuple[ScheduledPull, list[Ticket]]]) -> None:
    """Queue each request, unless the last tick's still waits. If that waits to be retried, this tick is its retry."""
    earlier = Job.objects.by_key().filter(ref__in=[row.ref for row, _ in ticking], plain_state__in=WAITING)
    waiting = {
        (ref, payload): (pk, state) for ref, payload, pk, state in earlier.values_list("ref", "payload", "pk", "state")
    }
    now, jobs, retries = clock.time(), [], []
    for row, batch in ticking:
        own: bulk.Values = {"code": row.feed, "ref": row.ref, "context": row.context}
        own |= {} if row.priority is None else {"priority": row.priority}
        found = [(job_values(ticket, now) | own, waiting.get((row.ref, ticket["payload"]))) for ticket in batch]
        jobs += [job for job, twin in found if not twin]
        retries += [twin[0] for _, twin in found if twin and twin[1] == Job.State.WAITING]
    queue.enqueue(LANE, jobs)
    if retries:
        queue.hasten(Job.objects.filter(pk__in=retries))


class SupplyLane(lanes.SerialLane):
    """Asks a feed for a tick's requests. A failure loses that tick alone."""

    name = "ticks"
    borrows = True

    def resolve(self, job: Claimed) -> type[Feed]:
        return feeds.get(job.code)

    def run(self, shift: Shift, job: Claimed, code: type[Feed]) -> None:
        schedule = ScheduledPull.objects.filter(pk=str(job.ref).removeprefix(REF))
        batch: list[Ticket] = []
        error: BaseException | None = lanes.cut_short(job)
        if not error and (row := shift.persist(schedule.first)):
            try:
                batch = shift.guard(
                    job, lambda: tickets(code, call(code().scheduled_requests, row) or ()), conf().HANDLER_TIMEOUT
                )
            except USER_ERRORS as failure:
                error = failure

        def record() -> None:
            with transaction():
                current, held = schedule.locked().first(), queue.hold(job)
                if queue.finish([job]) and current and held and not held.cancelled:
                    waiting = Job.objects.by_key().filter(ref=job.ref, plain_state=Job.State.READY)
                    behind = set(waiting.values_list("queue", flat=True)) if current.next_at else set()
                    _enqueue([(current, [ticket for ticket in batch if ticket["queue"] not in behind])])
                    if not current.next_at:
                        bulk.delete(schedule)
                    elif error or current.error:
                        schedule.update(error=describe(error) if error else "")

        shift.persist(record)
        if error:
            text = "%s supplied no requests for this tick"
            log.event("tick.failed", text, job.code, level=logging.ERROR, outcome="failure", exc_info=error)
            shift.report(error)
