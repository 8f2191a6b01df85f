"""Decides which providers a worker claims from next, and how many pulls of each."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

from pulling.running import isolation
from pulling.running.capacity import Capacity
from pulling.running.channel import ProviderChannel
from pulling.running.channel_heap import ChannelHeap
from pulling.running.claim import ClaimRequest, Grant
from pulling.running.isolation import Isolation
from pulling.running.sharing import WorkSharing
from pulling.running.states import ENDED_BY_RESULTS, NO_SLOTS, State
from pulling.running.store import ANY_PRIORITY
from scheduled_actions.engine import Shift, clock, lanes

BATCH_WAIT = 0.02  # The longest that a small batch waits to grow, since a large one costs the database little more.
LOOK_AGAIN = 0.1  # At a channel that one of this worker's own limits holds back.
ASK_AGAIN = 0.5  # At one that its provider's limits hold back, since an operator may end a pause or enable a provider.
MOST_ASKED_AGAIN = 200  # In that time. With more channels held back, each is asked less often.
CHANNELS_A_CLAIM = 32
LIMITED_A_CLAIM = 4  # Those among them with a rate. The last one's first slot must still be open when it is passed on.
OVERLOADED = 1.0  # The seconds that responses wait for a handler before the worker claims next to nothing.

Requests = dict[ProviderChannel, ClaimRequest]


class Heads(NamedTuple):
    """The priority and id of a provider's first ready pull with no account, and of its accounts' first turn."""

    own: tuple[int, int] | None
    turn: tuple[int, int] | None = None


class ClaimPlanner:
    """Keeps each channel's `state`, and in a heap the time at which to look at it again. It makes no query."""

    def __init__(self, capacity: Capacity) -> None:
        self.isolation, self.sharing = Isolation(), WorkSharing()
        self.held_back: set[ProviderChannel] = set()  # By their providers' limits.
        self._capacity = capacity
        self._heap = ChannelHeap()
        self._behind: set[ProviderChannel] = set()  # Those that have more work than this worker can take.

    def next_due_at(self) -> float:
        return self._heap.next_due_at()

    def has_room(self, shift: Shift, now: float) -> bool:
        """Say whether the worker keeps up, so that the cluster need not start another."""
        return not (self._behind or self.sharing.wants_a_peer(shift, now))

    def note_ready(self, heads: Mapping[ProviderChannel, Heads], now: float) -> None:
        """Take the channels that have ready pulls or turns."""
        self.sharing.keep_backlogs_of(channel.name for channel in heads)
        for channel, (own, turn) in heads.items():
            limits, (priority, first_id) = channel.limits, min(filter(None, (own, turn)))
            # What holds a channel back may be a limit for some of its pulls only.
            may_pass = priority < channel.best_priority or (turn and not limits.has_turns)
            is_news = channel.state is State.EMPTY or not channel.has_work or (own and not limits.has_own_pulls)
            has_moved = (priority, first_id) != (channel.best_priority, channel.best_id)
            channel.has_work, channel.best_priority, channel.best_id = True, priority, first_id
            limits.has_turns, limits.has_own_pulls, limits.own_priority = bool(turn), bool(own), own and own[0]
            if may_pass or (
                channel not in self.held_back and (is_news or (has_moved and channel.state is State.READY))
            ):
                self._heap.bring_forward(channel, now)

    def note_results(self, channel: ProviderChannel, now: float) -> None:
        if channel.state in ENDED_BY_RESULTS:
            self._heap.bring_forward(channel, now)

    def note_change(self, channel: ProviderChannel, now: float) -> None:
        """Look at a channel as soon as is of use: its transport wants slots, or a login has ended."""
        self._heap.bring_forward(channel, now + ASK_AGAIN if channel.state in NO_SLOTS else now)

    def plan(self, shift: Shift, now: float, *, leaving: bool, handler_wait: Callable[[int], float]) -> Requests:
        """Return what to ask for the channels that are due. Give each one's answer to `note_grant`.

        `handler_wait` says how many seconds a response of some priority would now wait for a handler.
        """
        requests: Requests = {}
        promised = limited = 0
        while len(requests) < CHANNELS_A_CLAIM and limited < LIMITED_A_CLAIM and (channel := self._heap.first_due(now)):
            narrowing: dict[str, Any] = {}
            if leaving or not channel.has_work:
                state, pulls = State.EMPTY, 0
            else:
                wait = handler_wait(channel.best_priority)
                state, pulls, narrowing = self._room(channel, shift, now, promised, wait)
            if state is State.WORKER_FULL and not channel.claimed.total:
                self._behind.add(channel)
                break  # It keeps its turn. Those after it are no more urgent, and would find no room either.
            if pulls or channel.slots_wanted:
                self._heap.remove(channel)
                requests[channel] = channel.claim_request(pulls, **narrowing)
                promised, limited = promised + pulls, limited + channel.limits.limiter.limited
            else:
                self._set_state(channel, state, self._next_look(channel, state, now))
        return requests

    def note_grant(self, channel: ProviderChannel, request: ClaimRequest, grant: Grant, now: float) -> None:
        channel.claimed_at = now
        filled = grant.state is State.READY and len(grant.jobs) >= request.pulls > 0
        channel.was_filled = filled and not channel.room()[0]
        if grant.batches:
            self.sharing.note_claim(channel, filled_window=filled, now=now)
        if grant.state is not State.READY:
            channel.blocked_until = grant.until
            soonest = isolation.ASK_EVERY if self.isolation.is_poisoned(channel) else ASK_AGAIN
            ask_at = now + max(soonest, ASK_AGAIN * len(self.held_back) / MOST_ASKED_AGAIN)
            self._set_state(channel, grant.state, min(clock.to_monotonic(grant.until), ask_at), by_provider=True)
            return
        may_have_more = (filled or grant.moved_turns) and not grant.emptied_the_line
        if request.pulls and not (may_have_more or self.isolation.is_poisoned(channel)):
            if request.passed_over:
                self._set_state(channel, State.WINDOW_FULL, now + LOOK_AGAIN)
                return
            if request.max_priority == ANY_PRIORITY:
                channel.has_work = False
            else:  # What is left is less urgent. How much less, the next look at the queues will say.
                channel.best_priority = ANY_PRIORITY
        self._set_state(channel, State.READY, now)

    def _room(
        self, channel: ProviderChannel, shift: Shift, now: float, promised: int, handler_wait: float
    ) -> tuple[State, int, dict[str, Any]]:
        """Return READY with how many pulls to claim and which, or else the limit that allows none."""
        if self.sharing.leaves_to_peer(channel, shift, now):
            return State.LEFT_TO_PEER, 0, {}
        # With a far database, results have always been recorded by now, and have made room in a window that was full.
        if (channel.was_filled or not channel.room()[0]) and handler_wait < lanes.LOOKAHEAD:
            channel.window.note_full(now)
        pulls, max_priority = channel.room()
        room_for = partial(self._capacity.room_for, channel, promised=promised, overloaded=handler_wait > OVERLOADED)
        passed_over: list[str] = []
        if channel.limits.has_turns and not (pulls and room_for()):
            (pulls, passed_over), max_priority = channel.room_beside_the_largest(), ANY_PRIORITY
        batch_may_grow = (passed_over or 2 * pulls < channel.window.size) and now < channel.claimed_at + BATCH_WAIT
        if not pulls or (batch_may_grow and not channel.slots_wanted):
            return State.WINDOW_FULL, 0, {}
        if not (room := room_for(for_others=bool(passed_over))):
            return State.WORKER_FULL, 0, {}
        if (alone := self.isolation.limit_for(channel, self._capacity.claimed.total + promised)) == 0:
            return State.ISOLATING, 0, {}
        only_queue = self.isolation.poisoned_queue(channel) if alone else None
        narrowing = {"max_priority": max_priority, "passed_over": passed_over, "only_queue": only_queue}
        return State.READY, alone or min(pulls, room), narrowing

    def _next_look(self, channel: ProviderChannel, state: State, now: float) -> float:
        if state is State.WINDOW_FULL:
            batch_due_at = channel.claimed_at + BATCH_WAIT
            return batch_due_at if batch_due_at > now else now + LOOK_AGAIN / (4 if channel.window.can_grow else 1)
        return math.inf if state is State.EMPTY and not channel.claimed.total else now + LOOK_AGAIN

    def _set_state(self, channel: ProviderChannel, state: State, look_at: float, *, by_provider: bool = False) -> None:
        channel.state = state
        (self.held_back.add if by_provider else self.held_back.discard)(channel)
        if state is not State.READY:
            is_behind = state in (State.WINDOW_FULL, State.WORKER_FULL, State.ISOLATING)
            (self._behind.add if is_behind else self._behind.discard)(channel)
        if state not in (State.READY, State.ISOLATING):
            self.isolation.end_turn(channel)
        if look_at == math.inf:
            self._heap.remove(channel)
        else:
            self._heap.put(channel, look_at)
