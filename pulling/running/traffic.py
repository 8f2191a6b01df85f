"""A shift of the pull lane in a cluster. This thread only talks to the database; others fetch and handle."""

import time
from collections import defaultdict, deque
from functools import partial
from operator import attrgetter

from pulling.queueing import LANE
from pulling.running.boarding import Boarding
from pulling.running.flight import Flight, Outcome
from pulling.running.gate import Ask, Grant, admit, has_suspect
from pulling.running.handlers import Handlers
from pulling.running.landing import land
from pulling.running.port import Port
from pulling.transport import Fetch
from scheduled_actions.conf import conf
from scheduled_actions.engine import claiming, clock
from scheduled_actions.engine.cluster import connections
from scheduled_actions.engine.cluster.worker_shift import WorkerShift

BEAT = 0.02  # The longest that a small batch waits to grow, since a large one costs the database little more.
LOOK_AROUND = 0.1
ASK_AT_LEAST_EVERY = 0.5  # Someone may end a pause, or enable a provider.
ASK_AT_ONCE = 32  # Providers in one claim.
LIMITED_AT_ONCE = 4  # Those among them with a rate. The last one's first slot must be open when its turn comes.
WIND_DOWN = 0.3
ASK_FOR_A_SUSPECT_EVERY = 10.0  # Asking makes every other provider wait.

_ports: dict[str, Port] = {}
_current: "Traffic | None" = None


def _arrived(fetches: list[Fetch]) -> None:
    if _current:
        _current.arrived(fetches)


def _wake() -> None:
    if _current:
        _current.shift.bell.ring()


class Traffic:
    def __init__(self, shift: WorkerShift) -> None:
        self.shift = shift
        self.boarding = Boarding(shift)
        self.handlers = Handlers(shift, self._handled)
        self.in_hand = 0
        self._busy: set[Port] = set()  # Those with pulls in hand.
        self._wanting: set[Port] = set()  # Those with pulls in the queue.
        self._done: deque[Flight] = deque()
        self._urgent = False
        self._cautious: set[Port] = set()  # Those with suspects at the head of their queue.
        self._alone = False  # What is in hand is a suspect.
        self._look_at = self._landed_at = self._leaving_since = 0.0

    def serve(self) -> None:
        global _current
        _current = self
        for name in [name for name, port in _ports.items() if port.forgettable]:
            del _ports[name]
        self._look_around()
        while not self._leaving_since or self.in_hand:
            self._turn()
        self.handlers.close()

    def _turn(self) -> None:
        now = time.monotonic()
        if not self._leaving_since and not (self.shift.active and (self.in_hand or not self.shift.idle)):
            self._leaving_since = now
        if self._done and (self._urgent or 2 * len(self._done) >= self.in_hand or now - self._landed_at > BEAT):
            self._land()
        if self._leaving_since:
            self._wind_down(now)
        elif self.shift.take_news() or (self.in_hand and now > self._look_at):
            self._look_around()
        self.handlers.nudge()
        wake_at = self._attend_all()
        connections.tidy()
        if not self._leaving_since or self.in_hand:
            self.shift.wait(
                wake_at - time.monotonic(), spare=not (self._cautious or any(port.saturated for port in self._wanting))
            )

    def _look_around(self) -> None:
        began = time.monotonic()
        for name in self.shift.persist(partial(claiming.queues_with_work, LANE)):
            if name not in _ports:
                _ports[name] = Port(name, _arrived, _wake)
            self._wanting.add(_ports[name])
        self._look_at = time.monotonic() + max(LOOK_AROUND, 10 * (time.monotonic() - began))

    def _attend_all(self) -> float:
        """Make one claim for the providers whose turn it is, and return when any next needs something."""
        now = time.monotonic()
        wake_at = now + (0.004 if self.handlers.backlog else BEAT if self.in_hand else 1)
        asks: dict[Port, Ask] = {}
        for port in sorted(self._busy | self._wanting, key=attrgetter("asked_at")):
            ask, due_at = self._attend(port, now)
            if not ask or due_at > now:
                wake_at = min(wake_at, due_at)
            elif ask.most and port in self._cautious:
                asks = {port: ask}
                break
            else:
                asks[port] = ask
                if len(asks) == ASK_AT_ONCE or sum(each.gate.limiter.limited for each in asks) == LIMITED_AT_ONCE:
                    break
        if asks:
            self._claim(asks)
        return now if asks else wake_at

    def _attend(self, port: Port, now: float) -> tuple[Ask | None, float]:
        """Return what to ask for this provider, if anything, and when it next needs attention."""
        wants_more = port in self._wanting and not self._leaving_since
        if not self._has_credentials(port, needed=wants_more and now >= port.ask_at):
            return None, now + BEAT
        if wants_more and port.saturated and not self.handlers.backlog:
            port.widen()
        most, extra = self._room(port, now) if wants_more else 0, port.slots_wanted
        if not (most or extra):
            return None, port.ask_at if port in self._cautious and port.ask_at > now else now + 1
        worth_a_claim = extra or 2 * most >= port.window or self._cautious
        due_at = port.ask_at if worth_a_claim else max(port.ask_at, port.asked_at + BEAT)
        return Ask(port.gate, most, extra, port.lookahead, port.handover), due_at

    def _room(self, port: Port, now: float) -> int:
        """When a suspect's turn has come, nothing is claimed until the worker's hands are empty, and then only it."""
        if self._alone or port in self._cautious or any(now >= other.ask_at for other in self._cautious):
            return int(port in self._cautious and not self.in_hand)
        return port.room

    def _has_credentials(self, port: Port, *, needed: bool) -> bool:
        if port.renewing_since:
            if time.monotonic() - port.renewing_since < conf().HANDLER_TIMEOUT / 2:
                return False
            port.keyring.fail(TimeoutError("It has not returned."))  # Its pulls then fail with that cause.
        elif port.keyring.stale and (needed or port.parked):
            port.renewing_since = time.monotonic()
            self.handlers.run_first(partial(self._renew, port))
            return False
        if port.parked:
            flights, port.parked = port.parked, []
            self._send(port, flights)
        return True

    def _renew(self, port: Port) -> None:
        port.keyring.renew()
        port.renewing_since = 0
        self.shift.bell.ring()

    def _claim(self, asks: dict[Port, Ask]) -> None:
        for port in asks:
            port.collect_missed()
        grants = self.shift.claim_by(partial(admit, list(asks.values())))
        flights = defaultdict(list)
        for flight in self.boarding.board([job for grant in grants for job in grant.jobs]):
            flights[flight.job.queue].append(flight)
        for (port, ask), grant in zip(asks.items(), grants, strict=True):
            self._note(port, ask, grant)
            boarded = flights[port.gate.name]
            if not ask.most or self._may_fly(port, boarded, exhausted=grant.again_at is None, solo=len(asks) == 1):
                self._take_off(port, boarded, grant)
            else:
                port.gate.missed += [start for start, _ in grant.slots]

    def _note(self, port: Port, ask: Ask, grant: Grant) -> None:
        """Decide when to ask for this provider again, and send it to the back of the line."""
        port.asked_at = now = time.monotonic()
        longest = ASK_FOR_A_SUSPECT_EVERY if port in self._cautious else ASK_AT_LEAST_EVERY
        port.ask_at = 0 if grant.again_at is None else min(clock.to_monotonic(grant.again_at), now + longest)
        port.saturated = grant.again_at is None and len(grant.jobs) >= ask.most > 0
        if ask.most and not port.saturated and grant.again_at is None:
            self._wanting.discard(port)
        if grant.closed:
            self._release(port, port.withdraw())

    def _may_fly(self, port: Port, flights: list[Flight], *, exhausted: bool, solo: bool) -> bool:
        """Hand back a claim that has a suspect, unless that would be alone."""
        jobs = [job for flight in flights for job in flight.jobs]
        if not has_suspect(jobs):
            if flights or exhausted:
                self._cautious.discard(port)
            return True
        self._cautious.add(port)
        self._wanting.add(port)
        self._alone = solo and len(flights) == 1 and not self.in_hand
        if not self._alone:
            self.shift.release(jobs)
        return self._alone

    def _take_off(self, port: Port, flights: list[Flight], grant: Grant) -> None:
        if flights:
            self.shift.worked()
            self._count(port, len(flights))
            self._send(port, flights)
        port.hand_over(grant)

    def _send(self, port: Port, flights: list[Flight]) -> None:
        fetches: list[Fetch] = []
        unsent: list[Fetch] = []
        now = clock.time()
        for flight in flights:
            flight.sent_at, flight.error = now, flight.error or port.broken or port.keyring.error
            fetch = flight.prepare(port.keyring.bound)
            (unsent if flight.error else fetches).append(fetch)
        if fetches and port.line:
            port.line.submit(fetches)
        if unsent:
            self.arrived(unsent)

    def arrived(self, fetches: list[Fetch]) -> None:
        """Take fetches from the network's threads."""
        now, flights = time.monotonic(), [fetch.tag for fetch in fetches]
        for flight in flights:
            flight.arrived_at = now
        self.handlers.add(flights)

    def _handled(self, flight: Flight) -> None:
        """Take a flight from a handler's thread."""
        if not flight.keeps_response:
            flight.fetch.response = None
        self._done.append(flight)
        if flight.pause or flight.outcome is Outcome.RENEW:
            self._urgent = True
            self.shift.bell.ring()

    def _land(self) -> None:
        self._urgent, self._landed_at = False, time.monotonic()
        by_port = defaultdict(list)
        for flight in [self._done.popleft() for _ in range(len(self._done))]:
            port = _ports[flight.job.queue]
            if flight.outcome is Outcome.RENEW:
                port.keyring.refused(flight.fetch.credentials)
                port.parked.append(flight)
            else:
                by_port[port].append(flight)
        unsent = {port: port.withdraw() for port, flights in by_port.items() if any(f.pause for f in flights)}
        land(self.shift, [flight for flights in by_port.values() for flight in flights])
        for port, flights in unsent.items():
            self._release(port, flights)
        for port, flights in by_port.items():
            port.learn(flights)
            self._count(port, -len(flights))
            if port.gate.provider.max_in_flight:
                port.ask_at = 0
            self._wanting.add(port)  # Twins may have been waiting for these.
        self.shift.worked()

    def _wind_down(self, now: float) -> None:
        """Let what is about to be sent go, hand back the rest, and wait for what is in flight."""
        for port in list(self._busy):
            if now - self._leaving_since > WIND_DOWN:
                self._release(port, port.withdraw())
            if now - self._leaving_since > conf().LEASE and port.slots_wanted and port.line:
                port.line.close()
                self.shift.member.spent = True

    def _release(self, port: Port, flights: list[Flight]) -> None:
        if flights:
            self.shift.release([job for flight in flights for job in flight.jobs])
            self._count(port, -len(flights))

    def _count(self, port: Port, change: int) -> None:
        port.in_hand += change
        self.in_hand += change
        self._alone = self._alone and self.in_hand > 0
        (self._busy.add if port.in_hand else self._busy.discard)(port)
