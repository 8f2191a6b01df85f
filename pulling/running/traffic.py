"""A shift of the pull lane in a cluster. This thread only talks to the database; others fetch and handle."""

import time
from collections import defaultdict, deque
from functools import partial

from pulling.queueing import LANE
from pulling.running.boarding import Boarding
from pulling.running.flight import Flight, Outcome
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
WIND_DOWN = 0.3
SUSPECT = 2  # After this many crashes, a pull runs with no other beside it.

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
        self._wanting: dict[Port, None] = {}  # Those with pulls in the queue, in turn.
        self._done: deque[Flight] = deque()
        self._urgent = False
        self._suspects: deque[Flight] = deque()
        self._alone: Flight | None = None
        self._looked_at = self._landed_at = self._leaving_since = 0.0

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
        elif self._suspects:
            self._run_a_suspect()
        elif self.shift.take_news() or (self.in_hand and now - self._looked_at > LOOK_AROUND):
            self._look_around()
        self.handlers.nudge()
        wake_at = now + (0.004 if self.handlers.backlog else BEAT if self.in_hand else 1)
        for port in [*self._wanting, *self._busy.difference(self._wanting)]:
            wake_at = min(wake_at, self._attend(port))
            if time.monotonic() - now > BEAT and port in self._wanting:
                wake_at = 0  # With many providers, the others get their turn after the next landing.
                break
        connections.tidy()
        if not self._leaving_since or self.in_hand:
            self.shift.wait(wake_at - time.monotonic(), spare=not any(port.saturated for port in self._wanting))

    def _look_around(self) -> None:
        self._looked_at = time.monotonic()
        for name in self.shift.persist(partial(claiming.heads, LANE, self.shift.cluster)):
            if name not in _ports:
                _ports[name] = Port(name, _arrived, _wake)
                self.shift.persist(_ports[name].gate.ensure_row)
            self._wanting.setdefault(_ports[name])

    def _attend(self, port: Port) -> float:
        """Do what this provider needs now, and return when it next needs anything."""
        now = time.monotonic()
        wants_more = port in self._wanting and not (self._leaving_since or self._suspects)
        if port.keyring.stale and (wants_more or port.parked) and not port.renewing and now >= port.ask_at:
            port.renewing = True
            self.handlers.run_first(partial(self._renew, port))
        if port.renewing:
            return now + BEAT
        if port.parked and not port.keyring.stale:
            flights, port.parked = port.parked, []
            self._send(port, flights)
        if wants_more and port.saturated and not self.handlers.backlog:
            port.widen()
        most, extra = port.room if wants_more else 0, port.slots_wanted
        if not (most or extra):
            return now + 1
        ask_at = port.ask_at if extra or 2 * most >= port.window else max(port.ask_at, port.asked_at + BEAT)
        if now >= ask_at:
            self._claim(port, most, extra)
            return max(port.ask_at, now + (0 if port in self._wanting else 1))
        return ask_at

    def _renew(self, port: Port) -> None:
        port.keyring.renew()
        port.renewing = False
        self.shift.bell.ring()

    def _claim(self, port: Port, most: int, extra: int) -> None:
        grant = self.shift.claim_by(partial(port.gate.admit, most=most, extra_slots=extra, lookahead=port.lookahead))
        port.asked_at = now = time.monotonic()
        port.ask_at = 0 if grant.again_at is None else min(clock.to_monotonic(grant.again_at), now + ASK_AT_LEAST_EVERY)
        port.saturated = grant.again_at is None and len(grant.jobs) >= most > 0
        if most and port in self._wanting:
            del self._wanting[port]
            if port.saturated or grant.again_at is not None:
                self._wanting[port] = None
        if grant.closed:
            self._release(port, port.withdraw())
        if flights := self.boarding.board(grant.jobs) if grant.jobs else []:
            self.shift.worked()
            self._count(port, len(flights))
            self._suspects += [flight for flight in flights if flight.job.crashes >= SUSPECT]
            self._send(port, [flight for flight in flights if flight.job.crashes < SUSPECT])
        if grant.slots and port.line:
            port.line.grant([(clock.to_monotonic(start), clock.to_monotonic(end)) for start, end in grant.slots])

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

    def _run_a_suspect(self) -> None:
        if self.in_hand == len(self._suspects) and not self._alone:
            flight = self._alone = self._suspects[0]
            self.shift.suspect(flight.job.id)
            self._send(_ports[flight.job.queue], [flight])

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
            self._forget(port, flights)
            if port.gate.provider.max_in_flight:
                port.ask_at = 0
            self._wanting.setdefault(port)  # Twins may have been waiting for these.
        self.shift.worked()

    def _wind_down(self, now: float) -> None:
        """Let what is about to be sent go, hand back the rest, and wait for what is in flight."""
        for flight in [flight for flight in self._suspects if flight is not self._alone]:
            self._release(_ports[flight.job.queue], [flight])
        for port in list(self._busy):
            if now - self._leaving_since > WIND_DOWN:
                self._release(port, port.withdraw())
            if now - self._leaving_since > conf().LEASE and port.slots_wanted and port.line:
                port.line.close()
                self.shift.member.spent = True

    def _release(self, port: Port, flights: list[Flight]) -> None:
        if flights:
            self.shift.release([job for flight in flights for job in flight.jobs])
            self._forget(port, flights)

    def _forget(self, port: Port, flights: list[Flight]) -> None:
        self._count(port, -len(flights))
        if self._suspects:
            self._suspects = deque(flight for flight in self._suspects if flight not in flights)
            if self._alone in flights:
                self._alone = None
                self.shift.suspect(0)
                self.shift.bell.ring()

    def _count(self, port: Port, change: int) -> None:
        port.in_hand += change
        self.in_hand += change
        (self._busy.add if port.in_hand else self._busy.discard)(port)
