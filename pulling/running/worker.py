"""The loop of a worker that serves the pull lane.

Three kinds of thread share the work, and a pull passes through each in turn:

1. The *database thread*, which runs this loop, claims jobs, makes attempts of them and gives those to a transport.
2. The transport's *network threads* send them, and give what comes back to the handler pool.
3. The pool's *handler threads* run the feeds' code, and give each result back to this loop, which records it.
"""

import time
from collections import defaultdict, deque
from collections.abc import Sequence
from functools import partial
from itertools import groupby
from operator import attrgetter

from pulling import freshness, turns
from pulling.queues import LANE, provider_in, turn_queue_of
from pulling.running import record, stored_responses
from pulling.running.account_locks import AccountsLocked
from pulling.running.attempt import SUCCEEDED, PullAttempt, Result
from pulling.running.building import build_attempts
from pulling.running.capacity import Capacity
from pulling.running.channel import ProviderChannel, TransportLike
from pulling.running.claim import ClaimRequest, Grant, claim
from pulling.running.costs import FeedCost, FeedCosts
from pulling.running.logins import Logins
from pulling.running.outages import Outage
from pulling.running.permits import Permit, Permits
from pulling.running.planner import BATCH_WAIT, ClaimPlanner, Heads
from pulling.running.provider_limits import ProviderLimits
from pulling.running.runtime import HandlerPoolLike, Runtime
from pulling.running.states import State
from pulling.transport import Fetch
from scheduled_actions.conf import conf
from scheduled_actions.engine import Shift, claiming, clock, failures

LOOK_FOR_WORK = 0.1  # While the worker is busy, and so may not be the one that is told of new pulls.
CHECK_THREADS = 0.004  # While responses wait for a handler.
STORE_AFTER = 0.1  # The answer to a request that cannot be repeated is stored if it is not handled within this time.
WIND_DOWN = 0.3  # The seconds for which a worker that is leaving goes on sending and handling what it has claimed.
FEW_QUEUES = 16  # With no more than these, a look for work is so cheap that it need not be rationed.
SAMPLE = 16  # The latest results of a batch, which stand for all of it in averages.


class PullWorker:
    _shift: Shift
    _handlers: HandlerPoolLike
    _leaving_since: float | None
    _asked_at: float  # When the latest claim began, by `time.monotonic`.

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._channels: dict[str, ProviderChannel] = {}
        self._capacity = Capacity(runtime.most_pulls)
        self._planner = ClaimPlanner(self._capacity)
        self._logins, self._permits = Logins(runtime.in_background), Permits()
        self._costs: FeedCosts = defaultdict(FeedCost)
        self._watched_feeds: set[str] = set()
        # Other threads append to these three, and touch nothing else here.
        self._results: deque[Result] = deque()
        self._wanting_slots: deque[ProviderChannel] = deque()
        self._unrepeatable: deque[tuple[float, Fetch]] = deque()

    def serve(self, shift: Shift) -> None:
        self._begin_shift(shift)
        while self._leaving_since is None or self._capacity.claimed.total or self._logins:
            now = clock.monotonic()
            if self._leaving_since is None and not shift.active:
                self._leaving_since = now
            self._store_unhandled_answers(now)
            self._record_results(now)
            if not self._capacity.claimed.total:
                shift.end_isolation()
            self._resume_channels(now)
            if self._leaving_since is None:
                self._look_for_work(now)
            else:
                self._wind_down(now - self._leaving_since)
            self._handlers.timed_priority = self._planner.sharing.timed_priority(now)
            self._handlers.check_threads()
            asked = self._claim_and_send()
            shift.tidy_connections()
            if not asked:
                self._wait()
        self._handlers.close()
        self._permits.store_corrections(shift)
        for channel in self._planner.held_back:
            shift.look_again_at(channel.blocked_until)

    def _begin_shift(self, shift: Shift) -> None:
        self._shift = shift
        self._handlers = self._runtime.handler_pool(shift, self._costs, self._on_result)
        self._channels = {name: channel for name, channel in self._channels.items() if not channel.is_forgettable}
        self._permits.stopped_at.clear()
        self._leaving_since = None
        self._should_look = True
        self._looked_at = self._may_look_at = self._recorded_at = 0.0
        self._result_is_urgent = False

    def _look_for_work(self, now: float) -> None:
        self._should_look |= self._shift.take_news() or (self._is_busy(now) and now > self._looked_at + LOOK_FOR_WORK)
        if self._should_look and now >= self._may_look_at:
            began, self._should_look = clock.monotonic(), False
            heads = self._shift.retry_until_connected(partial(claiming.queues_with_work, LANE))
            names = map(provider_in, heads)
            found = {self._channel(name): Heads(heads.get(name), heads.get(turn_queue_of(name))) for name in names}
            self._planner.note_ready(found, now)
            self._looked_at = clock.monotonic()
            # A look costs more the more queues have pulls. However many do, looking takes a tenth of the time at most.
            self._may_look_at = self._looked_at + 9 * (self._looked_at - began) if len(heads) > FEW_QUEUES else 0

    def _claim_and_send(self) -> bool:
        """Make one claim for the channels that are due, and say whether any were."""
        shift, leaving = self._shift, self._leaving_since is not None
        requests = self._planner.plan(
            shift, clock.monotonic(), leaving=leaving, handler_wait=self._handlers.longest_wait
        )
        if requests:
            self._asked_at, max_bytes = time.monotonic(), self._capacity.free_payload_bytes
            grants = shift.claim_by(partial(claim, list(requests.values()), max_bytes, self._logins))
            for (channel, request), grant in zip(requests.items(), grants, strict=True):
                self._take_grant(channel, request, grant, only_request=len(requests) == 1)
        return bool(requests)

    def _take_grant(self, channel: ProviderChannel, request: ClaimRequest, grant: Grant, *, only_request: bool) -> None:
        self._logins.add(grant.logins)
        attempts = build_attempts(self._shift, grant.batches) if grant.batches else []
        self._should_look |= bool(grant.batches) and not attempts  # They may have been moved to another queue.
        if grant.state in (State.DISABLED, State.PAUSED):
            self._hand_back(channel, channel.withdraw())
        elif grant.state is not State.LOCKED:
            self._note_outage(channel, grant.outage)
        is_alone = only_request and len(attempts) == 1 and not self._capacity.claimed.total
        exhausted = grant.state is State.READY
        if request.pulls and not self._planner.isolation.allows(channel, attempts, is_alone, exhausted=exhausted):
            self._release(attempts)
            self._refund(channel, grant, attempts)
            grant = grant._replace(state=State.READY)  # What it used of the provider's limits is free again.
        elif attempts and failures.needs_the_cluster_alone(attempts[0].job) and not self._shift.isolate(grant.jobs):
            self._refund(channel, grant, attempts)
        else:
            if attempts:
                self._send(channel, attempts)
            channel.pass_on_slots(grant)
        if grant.batches or grant.moved_turns:
            self._shift.note_progress()
        self._planner.note_grant(channel, request, grant, clock.monotonic())

    def _refund(self, channel: ProviderChannel, grant: Grant, attempts: list[PullAttempt]) -> None:
        """Give back at once what a claim has taken of the limits, so that the claim of one pull alone finds room."""
        channel.refund_slots(grant)
        for attempt in attempts:
            self._permit_for(attempt).close()
        self._permits.store_corrections(self._shift)

    def _note_claimed(self, channel: ProviderChannel, attempts: list[PullAttempt]) -> None:
        self._capacity.add(channel, attempts)
        feeds = {attempt.feed for attempt in attempts}
        if unwatched := {feed.dotted_path for feed in feeds if feed.stale_after} - self._watched_feeds:
            self._shift.retry_until_connected(partial(freshness.watch, unwatched))
            self._watched_feeds |= unwatched
        if channel.limits.limiter.spacing and not self._costs[attempts[0].feed].is_heavy:
            self._planner.sharing.note_timed_pull(attempts[0].job.priority, clock.monotonic())

    def _send(self, channel: ProviderChannel, attempts: list[PullAttempt]) -> None:
        if attempts[0].access.meters or channel.limits.has_turns:
            attempts = [attempt._replace(permit=self._permit_for(attempt)) for attempt in attempts]
        self._note_claimed(channel, attempts)
        if unsent := channel.send(attempts):
            self._handlers.add(unsent)

    def _permit_for(self, attempt: PullAttempt) -> Permit:
        access, cost = attempt.access, attempt.request.cost
        charged = cost if cost <= access.most_cost else 0  # One that no limit could allow fails unsent, and is free.
        return Permit(self._permits, attempt.job, access, charged, self._asked_at)

    def _on_arrival(self, fetches: list[Fetch]) -> None:
        """Runs on a network thread."""
        if stopped := [fetch for fetch in fetches if fetch.stopped_hop]:
            fetches = [fetch for fetch in fetches if not fetch.stopped_hop]
            self._permits.stopped.extend(stopped)
            self._shift.wake()
        now, received_at = clock.monotonic(), clock.now()
        for fetch in fetches:
            if fetch.response is not None:
                fetch.response.received_at = received_at
        self._unrepeatable.extend(
            [(now, fetch) for fetch in fetches if not fetch.repeatable and stored_responses.is_worth_storing(fetch)]
        )
        self._handlers.add(fetches)

    def _on_slots_wanted(self, channel: ProviderChannel) -> None:
        """Runs on a network thread."""
        self._wanting_slots.append(channel)
        self._shift.wake()

    def _on_result(self, result: Result) -> None:
        """Runs on a handler thread."""
        self._results.append(result)
        decision = result.decision
        if decision is SUCCEEDED and (not result.reports or result.attempt.access.wants_answers):
            return
        if decision.is_refusal:
            self._permits.stop(result.attempt.job.queue)
        if decision.is_refusal or decision.provider_failed or result.reports:
            self._result_is_urgent = True  # Until it is recorded, more requests go than the provider will take.
            self._shift.wake()

    def _record_results(self, now: float) -> None:
        is_worth_it = 2 * len(self._results) >= self._capacity.claimed.total or now > self._recorded_at + BATCH_WAIT
        if not (self._results and (is_worth_it or self._result_is_urgent)):
            return
        self._result_is_urgent, self._recorded_at = False, now
        results = [self._results.popleft() for _ in range(len(self._results))]
        while results:
            try:
                self._record(results, now)
                return
            except AccountsLocked as locked:  # Their results wait for the next batch.
                self._results.extend([each for each in results if each.attempt.access.account_id in locked.ids])
                results = [each for each in results if each.attempt.access.account_id not in locked.ids]

    def _record(self, batch: list[Result], now: float) -> None:
        ended: defaultdict[ProviderChannel, list[Result]] = defaultdict(list)
        for name, same in groupby(batch, attrgetter("attempt.job.queue")):
            ended[self._channels[provider_in(name)]] += same
        refusals = [result for result in batch if result.decision is not SUCCEEDED]
        paused = {self._channels[provider_in(each.attempt.job.queue)] for each in refusals if _stops_the_provider(each)}
        unsent = {channel: channel.withdraw() for channel in paused}
        failing = {channel.name for channel in ended if channel.outage.failing_since}
        try:
            outages = record.record(self._shift, batch, failing, wait=False)
        except AccountsLocked:
            for channel, attempts in unsent.items():
                self._hand_back(channel, attempts)
            raise
        for channel, results in ended.items():
            self._hand_back(channel, unsent.get(channel, []))
            self._note_outage(channel, outages.get(channel.name, channel.outage))
            self._note_ended(channel, results, now)
        self._shift.note_progress()

    def _note_ended(self, channel: ProviderChannel, results: list[Result], now: float) -> None:
        self._capacity.remove(channel, [result.attempt for result in results])
        if answers := [each for each in results[-SAMPLE:] if each.http_status and each.http_status < 500]:
            costs = [self._costs[result.attempt.feed] for result in answers]
            channel.window.note_answers(answers, sum(cost.seconds for cost in costs) / len(costs))
            self._planner.sharing.note_handlers(channel, costs, now)
        self._planner.note_results(channel, now)
        # Twins may have waited for these, and handlers may have asked for more. A test takes all in strict order.
        self._should_look |= not channel.has_work or channel in self._planner.held_back or not self._runtime.concurrent

    def _note_outage(self, channel: ProviderChannel, outage: Outage) -> None:
        went_down, channel.outage = outage.probe_at and not channel.outage.probe_at, outage
        if went_down:
            self._hand_back(channel, channel.withdraw())

    def _resume_channels(self, now: float) -> None:
        leaving, has_pulls = self._leaving_since is not None, bool(self._capacity.claimed.total)
        if self._logins and (ended := self._logins.advance(self._shift, leaving=leaving, has_pulls=has_pulls)):
            self._should_look = True
            for channel in {self._channel(provider_in(login.queue)) for login in ended}:
                self._planner.note_change(channel, now)
        if self._permits:
            for channel, fetches in self._by_channel(self._permits.take_unsent()).items():
                self._hand_back(channel, [fetch.tag for fetch in fetches])
            for channel, fetches in self._by_channel(self._permits.settle(self._shift)).items():
                channel.submit(fetches)
        for channel in {self._wanting_slots.popleft() for _ in range(len(self._wanting_slots))}:
            self._planner.note_change(channel, now)

    def _by_channel(self, fetches: list[Fetch]) -> dict[ProviderChannel, list[Fetch]]:
        groups = defaultdict(list)
        for fetch in fetches:
            groups[self._channels[provider_in(fetch.tag.job.queue)]].append(fetch)
        return groups

    def _store_unhandled_answers(self, now: float) -> None:
        fetches = []
        while self._unrepeatable and self._unrepeatable[0][0] + STORE_AFTER <= now:
            fetches.append(self._unrepeatable.popleft()[1])
        if pulls := stored_responses.answered(fetches):
            self._shift.retry_until_connected(partial(stored_responses.store_and_keep_claims, pulls))

    def _wind_down(self, seconds: float) -> None:
        """Hand back what is not sent, store what is not handled, and so be left only with what is under way."""
        if seconds <= WIND_DOWN and self._runtime.concurrent:
            return
        is_too_late = seconds > conf().LEASE or not self._runtime.concurrent
        waiting = self._permits.withdraw(lambda fetch: fetch.repeatable or is_too_late)
        self._handlers.add([fetch for fetch in waiting if not fetch.repeatable])  # Each has an error that says why.
        for channel, fetches in self._by_channel([fetch for fetch in waiting if fetch.repeatable]).items():
            self._hand_back(channel, [fetch.tag for fetch in fetches])
        for channel in list(self._capacity.channels):
            self._hand_back(channel, channel.withdraw())
            if channel.slots_wanted and is_too_late:
                channel.close_transport()
        if fetches := self._handlers.withdraw(stored_responses.is_worth_storing, older_than=STORE_AFTER):
            pulls = stored_responses.answered(fetches)
            self._shift.retry_until_connected(partial(stored_responses.store_and_hand_back, pulls))
            for fetch in fetches:
                fetch.response = None
                fetch.release()
                self._capacity.remove(self._channels[provider_in(fetch.tag.job.queue)], [fetch.tag])
        if 0 < self._capacity.claimed.total <= self._handlers.count_stuck(stored_responses.is_worth_storing):
            self._shift.give_up_on_stuck_threads()

    def _hand_back(self, channel: ProviderChannel, attempts: Sequence[PullAttempt]) -> None:
        if attempts:
            self._release(attempts)
            self._capacity.remove(channel, attempts)

    def _release(self, attempts: Sequence[PullAttempt]) -> None:
        self._shift.release(jobs := [job for attempt in attempts for job in attempt.jobs])
        self._shift.retry_until_connected(partial(turns.hold_handed_back, jobs))
        self._should_look = True

    def _wait(self) -> None:
        """Sleep until something needs attention, or begin to leave if nothing will."""
        now, claimed = clock.monotonic(), self._capacity.claimed.total
        if self._leaving_since is not None and not (claimed or self._logins):
            return
        needs_time = self._runtime.concurrent and (claimed or self._permits.corrections)
        under_way = any((self._results, self._logins, self._wanting_slots, self._permits.stopped, needs_time))
        if self._leaving_since is None and self._shift.idle and not (under_way or self._should_look):
            self._leaving_since = now
            return
        longest = CHECK_THREADS if self._handlers.backlog else BATCH_WAIT if under_way else 1
        wake_at = min(now + longest, self._planner.next_due_at())
        if self._leaving_since is None and (self._should_look or self._is_busy(now)):
            wake_at = min(wake_at, max(self._may_look_at, 0 if self._should_look else self._looked_at + LOOK_FOR_WORK))
        self._shift.wait(wake_at - now, spare=self._planner.has_room(self._shift, now))

    def _is_busy(self, now: float) -> bool:
        return self._capacity.claimed.total > 0 or not self._planner.has_room(self._shift, now)

    def _channel(self, name: str) -> ProviderChannel:
        if (channel := self._channels.get(name)) is None:
            limits = ProviderLimits(name, paced=self._runtime.concurrent)
            channel = ProviderChannel(limits, self._open_transport)
            self._channels[name] = channel
        return channel

    def _open_transport(self, channel: ProviderChannel) -> TransportLike:
        limits, wake = channel.limits, partial(self._on_slots_wanted, channel)
        return self._runtime.transport(
            limits.provider, limited=limits.limiter.limited, done=self._on_arrival, wake=wake
        )


def _stops_the_provider(result: Result) -> bool:
    """Say whether the provider's unsent requests are to be taken back. Those of one account stop by their permits."""
    return result.decision.is_refusal and (result.decision.everyone or result.attempt.access.account is None)
