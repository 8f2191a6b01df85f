"""Makes flights of claimed jobs, and deals with the jobs that must not be sent."""

from collections import defaultdict

from pulling.errors import Unsendable
from pulling.feed import Feed, feeds
from pulling.models import Validator
from pulling.queueing import identity
from pulling.running import freshness
from pulling.running.flight import Flight, twinship
from scheduled_actions.engine import lanes, queue
from scheduled_actions.engine.errors import CodeMissing, WorkerLost
from scheduled_actions.engine.queue import Claimed
from scheduled_actions.engine.shift import Shift

MAY_HAVE_BEEN_SENT = (
    "The worker died, and may have sent this request. Its feed is not idempotent, so it is not sent again."
)


class Boarding:
    def __init__(self, shift: Shift) -> None:
        self.shift = shift
        self._watched: set[str] = set()

    def board(self, jobs: list[Claimed]) -> list[Flight]:
        """Return one flight for each set of twins, in order. One that has an `error` already is not to be sent."""
        flights: dict[int, Flight] = {}
        missing, bystanders = defaultdict(list), []
        for job in jobs:
            if not (feed := feeds.find(job.code)):
                missing[job.code].append(job)
            elif (first := flights.get(twin := twinship(job))) is None:
                flights[twin] = self._flight(job, feed)
            elif first.error or (job.verdict and self._flight(job, feed).error):
                bystanders.append(job)  # A twin that cannot be sent fails alone, before or after the others.
            else:
                first.jobs.append(job)
        if bystanders:
            self.shift.release(bystanders)
        for code, group in missing.items():
            self.shift.lacks(group, CodeMissing(f"No feed is named {code}."))
        boarded = [flight for flight in flights.values() if flight.error or self._in_its_queue(flight)]
        if new := {flight.feed.dotted_path for flight in boarded if flight.feed.stale_after} - self._watched:
            self.shift.persist(lambda: freshness.watch(new))
            self._watched |= new
        self._add_conditions([flight for flight in boarded if flight.feed.conditional and not flight.for_poll])
        return boarded

    def _flight(self, job: Claimed, feed: type[Feed]) -> Flight:
        try:
            flight = Flight(job, feed)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            flight = Flight(job._replace(payload='{"url": "http://unreadable.invalid/"}'), feed)
            flight.error = Unsendable(f"The stored request cannot be read: {error}")
        if job.verdict:
            flight.error = lanes.cut_short(job) or (
                flight.error if flight.repeatable else WorkerLost(MAY_HAVE_BEEN_SENT)
            )
        return flight

    def _in_its_queue(self, flight: Flight) -> bool:
        """Move a pull whose feed has changed its provider since the call: the new one's limits apply."""
        name = flight.feed.queue_for(flight.request.url)
        if name == flight.job.queue:
            return True

        self.shift.persist(lambda: queue.requeue(*flight.jobs, queue=name))
        return False

    def _add_conditions(self, flights: list[Flight]) -> None:
        if flights:
            for flight in flights:
                flight.validator = identity(flight.feed, flight.request, flight.request.url)
            known = Validator.objects.filter(pk__in=[flight.validator or 0 for flight in flights])
            conditions = self.shift.persist(lambda: dict(known.values_list("pk", "headers")))
            for flight in flights:
                flight.conditions = conditions.get(flight.validator or 0)
