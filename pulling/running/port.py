"""One provider's place in one worker: its connections, its credentials, and how many of its pulls to hold."""

import time
from collections.abc import Callable

from pulling.errors import Unsendable
from pulling.provider import Provider
from pulling.running.flight import Flight
from pulling.running.gate import Gate, Grant
from pulling.running.keyring import Keyring
from pulling.transport import Fetch, Line
from scheduled_actions.engine import clock
from scheduled_actions.engine.lanes import LOOKAHEAD

NARROWEST, FIRST, UNPROVEN, WIDEST = 4, 8, 64, 1024
BODY_BYTES = 40_000_000  # What the responses in hand may add up to, going by their recent sizes.
LONGEST_HANDOVER = 0.5


class Port:
    """It outlives shifts, so that connections stay alive between them.

    `window` is how many pulls it may have in hand. It widens while that is what holds the provider back, and narrows
    when responses wait for a handler, so that a claim stays close to the work and urgent pulls overtake.
    """

    def __init__(self, name: str, done: Callable[[list[Fetch]], None], wake: Callable[[], None]) -> None:
        self.gate = Gate(name)
        self.keyring = Keyring(self.gate.provider)
        self.renewing_since = 0.0
        self.parked: list[Flight] = []  # Waiting for credentials.
        self.in_hand = 0
        self.window = FIRST
        self.ask_at = 0.0  # On the monotonic clock, as are the next two.
        self.asked_at = self.widened_at = 0.0
        self.saturated = False
        self.handover = 0.0
        self.line: Line | None = None
        self.broken: Unsendable | None = None
        self._widest = 0
        provider = self.gate.provider
        try:
            client, options = provider.client_class(), provider.connection_options()
            self.line = Line(client, options, limited=self.gate.limiter.limited, done=done, wake=wake)
        except Exception as error:
            self.broken = Unsendable(f"The client of {name} cannot be used: {error}")

    @property
    def room(self) -> int:
        return max(self.window - self.in_hand, 0)

    @property
    def slots_wanted(self) -> int:
        return self.line.slots_wanted if self.line and self.in_hand and self.gate.limiter.limited else 0

    @property
    def lookahead(self) -> float:
        return max(LOOKAHEAD, self.line.notice if self.line and self.gate.limiter.limited else 0) + 2 * self.handover

    @property
    def forgettable(self) -> bool:
        """Say whether this is an origin's port, with no credentials to keep, whose connections have closed."""
        provider = self.gate.provider
        return provider is Provider and time.monotonic() - self.asked_at > 2 * provider.connection_options().keep_alive

    def hand_over(self, grant: Grant) -> None:
        """Give the line its slots, and learn how long they took to come from a far database or a busy worker."""
        if grant.slots and self.line:
            self.line.grant([(clock.to_monotonic(start), clock.to_monotonic(end)) for start, end in grant.slots])
            self.handover = min(time.monotonic() - clock.to_monotonic(grant.booked_at), LONGEST_HANDOVER)

    def collect_missed(self) -> None:
        """Have the next claim take the slots in which nothing was sent off the quotas."""
        if self.line and self.gate.limiter.limited:
            self.gate.missed += [start - clock.to_monotonic(0) for start, _ in self.line.take_missed()]

    def widen(self) -> None:
        # Until a response has shown its size, only a slow provider is a reason to hold more.
        patience = LOOKAHEAD / 4 if self._widest else 2 * LOOKAHEAD
        if (now := time.monotonic()) - max(self.widened_at, 0 if self._widest else self.asked_at) > patience:
            self.window, self.widened_at = min(self.window * 2, self._widest or UNPROVEN), now

    def learn(self, flights: list[Flight]) -> None:
        """Adjust the window to flights that have been handled."""
        size = sum(flight.size or 0 for flight in flights) / len(flights)
        self._widest = int(max(NARROWEST, min(WIDEST, BODY_BYTES / (size + 1))))
        if max(flight.backlogged for flight in flights) > LOOKAHEAD:
            self.window, self.widened_at = self.window * 3 // 4, time.monotonic() + LOOKAHEAD
        self.window = max(min(self.window, self._widest), NARROWEST)

    def withdraw(self) -> list[Flight]:
        """Take back the flights that have not been sent."""
        flights, self.parked = self.parked, []
        return flights + [fetch.tag for fetch in self.line.withdraw()] if self.line else flights
