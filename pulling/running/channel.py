"""The pulls of one provider and its accounts, as one worker sees them."""

from collections import Counter
from collections.abc import Callable
from typing import Any, Protocol

from pulling.errors import Unsendable
from pulling.provider import Provider
from pulling.running.attempt import PullAttempt
from pulling.running.claim import ClaimRequest, Grant
from pulling.running.outages import NO_OUTAGE
from pulling.running.provider_limits import ProviderLimits
from pulling.running.states import State
from pulling.running.store import ANY_PRIORITY
from pulling.running.window import ClaimCount, Window
from pulling.transport import Fetch, Slot
from scheduled_actions.engine import clock, lanes

LONGEST_SLOT_DELAY = 0.5


class TransportLike(Protocol):
    """What a channel needs of `pulling.transport.Transport`, which says what each member does."""

    @property
    def slots_wanted(self) -> int: ...
    @property
    def connect_time(self) -> float: ...
    def submit(self, fetches: list[Fetch]) -> None: ...
    def grant(self, slots: list[Slot]) -> None: ...
    def take_missed(self) -> list[Slot]: ...
    def withdraw(self) -> list[Fetch]: ...
    def close(self) -> None: ...


class ProviderChannel:
    """Joins a provider's queues to the limits and the connections that their pulls use.

    Only the worker's database thread uses it. It outlives shifts, so that connections stay open between them.
    """

    def __init__(self, limits: ProviderLimits, open_transport: Callable[["ProviderChannel"], TransportLike]) -> None:
        self.name, self.limits = limits.name, limits
        self.window, self.claimed = Window(), ClaimCount()
        self.claimed_by_queue: Counter[str] = Counter()
        self.outage = NO_OUTAGE

        self.state = State.EMPTY
        self.blocked_until = 0.0  # By `clock.time`: when the provider's limit that `state` names may have room.
        self.has_work = False  # Whether the queue is thought to have pulls that are ready.
        self.best_priority = self.best_id = 0  # Of the first of those.
        self.claimed_at = 0.0  # By `clock.monotonic`.
        self.was_filled = False  # Whether that claim left no room in the window.

        self._open_transport = open_transport
        self._transport: TransportLike | None = None
        self._slot_delay = 0.0

    @property
    def slots_wanted(self) -> int:
        """How many slots the pulls that were claimed before still need."""
        return self._transport.slots_wanted if self._transport and self.claimed.total and self._limited else 0

    @property
    def is_forgettable(self) -> bool:
        """Say whether this is an origin's channel, whose connections have closed."""
        idle_for = clock.monotonic() - self.claimed_at
        is_idle_origin = self.limits.provider is Provider and self.state is State.EMPTY
        return is_idle_origin and idle_for > 2 * Provider.connection_options().keep_alive

    def room(self) -> tuple[int, int]:
        """Return how many more pulls the window has room for, and the priority that those must have.

        Less urgent pulls do not count against the window, or slow ones that fill it would hold up an urgent one.
        """
        if self.claimed.total < self.window.size:
            return self.window.size - self.claimed.total, ANY_PRIORITY
        return max(self.window.size - self.claimed.as_urgent_as(self.best_priority), 0), self.best_priority

    def room_beside_the_largest(self) -> tuple[int, list[str]]:
        """Return the room that a full window has for other accounts, and the queues that have their share of it.

        What an account holds beyond its share does not count, or a slow one that fills the window would hold up all.
        """
        share = max(self.window.size // (len(self.claimed_by_queue) + 1), 1)
        room = self.window.size - sum(min(count, share) for count in self.claimed_by_queue.values())
        room = min(room, share, 2 * self.window.size - self.claimed.total)
        return max(room, 0), [name for name, count in self.claimed_by_queue.items() if count >= share]

    def claim_request(self, pulls: int, **narrowing: Any) -> ClaimRequest:
        connect_time = 0.0
        if self._transport and self._limited:
            connect_time = self._transport.connect_time
            self.limits.unused_slots += [clock.from_monotonic(start) for start, _ in self._transport.take_missed()]
        lookahead = max(lanes.LOOKAHEAD, connect_time) + 2 * self._slot_delay
        return ClaimRequest(self.limits, pulls, self.slots_wanted, lookahead, self._slot_delay, **narrowing)

    def send(self, attempts: list[PullAttempt]) -> list[Fetch]:
        """Give attempts to the transport. Return the fetches of those that have failed without being sent."""
        if error := self._open():
            attempts = [attempt._replace(error=attempt.error or error) for attempt in attempts]
        self.submit([attempt.fetch() for attempt in attempts if not attempt.error])
        return [attempt.fetch() for attempt in attempts if attempt.error]

    def submit(self, fetches: list[Fetch]) -> None:
        if fetches and not self._open() and self._transport:
            self._transport.submit(fetches)

    def pass_on_slots(self, grant: Grant) -> None:
        """Give the transport its slots, and learn how long they took to come from a far database or a busy worker."""
        if grant.slots and self._transport:
            self._transport.grant([(clock.to_monotonic(start), clock.to_monotonic(end)) for start, end in grant.slots])
            self._slot_delay = min(clock.monotonic() - clock.to_monotonic(grant.booked_at), LONGEST_SLOT_DELAY)
        else:
            self.refund_slots(grant)

    def refund_slots(self, grant: Grant) -> None:
        self.limits.unused_slots += [start for start, _ in grant.slots]

    def withdraw(self) -> list[PullAttempt]:
        """Take back the attempts that have not been sent."""
        return [fetch.tag for fetch in self._transport.withdraw()] if self._transport else []

    def close_transport(self) -> None:
        """End with an error what could not be withdrawn and still waits for a slot. The next send opens another."""
        if transport := self._transport:
            self._transport = None
            transport.close()

    @property
    def _limited(self) -> bool:
        return self.limits.limiter.limited

    def _open(self) -> Unsendable | None:
        try:
            self._transport = self._transport or self._open_transport(self)
        except Exception as error:
            return Unsendable(f"The client of {self.name} cannot be used: {error}")
        return None
