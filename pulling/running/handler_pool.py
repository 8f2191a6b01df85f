"""The few threads that run feeds' code, so that hundreds of requests in flight need only a few connections."""

import math
import os
import threading
from collections.abc import Callable, Iterable
from functools import partial
from heapq import heapify, heappop, heappush
from itertools import chain, count
from time import monotonic, thread_time
from typing import NamedTuple, TypeVar

from logging_json import Logger
from pulling.running.attempt import PullAttempt, Result
from pulling.running.batches import BatchProcessor, batch_key
from pulling.running.costs import FeedCosts
from pulling.running.groups import GroupProcessor, group_key, largest_group
from pulling.transport import Fetch
from scheduled_actions.conf import SPARE_HANDLER_THREADS, conf
from scheduled_actions.engine import ClaimedJob, Interrupted, Shift, StopReason, ThreadWatch, db

T = TypeVar("T")
log = Logger("pulling")
STALLED = 0.003  # With no handler begun for this long, those that run are waiting for something.
BLOCKED = 0.05  # With none begun for this long, the spare threads are used.
GATHER = 0.1  # The longest that a page waits for a group while a thread is free.
HEAVY_SHARE = 0.05  # Of the time, for heavy handlers, while pulls that are as urgent must hit their send times.


class Arrival(NamedTuple):
    priority: int
    number: int
    at: float
    fetch: Fetch
    may_join_a_group: bool = True


class HandlerPool:
    """Processes what comes from the network, by priority and then in order of arrival. It is thread-safe.

    Any feed may use the first `HANDLER_THREADS` threads. When those are all blocked, the two spare ones go to feeds
    that have no handler running, so that slow feeds cannot keep out a live one.
    """

    def __init__(self, shift: Shift, costs: FeedCosts, on_result: Callable[[Result], None]) -> None:
        self.timed_priority = math.inf  # Of the most urgent pulls whose send times this process must hit.
        self._shift, self._costs, self._on_result = shift, costs, on_result
        self._shared_threads = conf().HANDLER_THREADS
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)
        self._waiting: list[Arrival] = []
        self._numbers = count()
        self._running: dict[threading.Thread, PullAttempt] = {}
        self._batches: dict[threading.Thread, dict[int, Arrival]] = {}  # What has no result yet, by its job's id.
        self._threads: list[threading.Thread] = []
        self._watches: dict[threading.Thread, ThreadWatch] = {}
        self._awake = 0
        self._began_at = self._heavy_may_begin_at = 0.0
        self._closed = False

    @property
    def backlog(self) -> int:
        return len(self._waiting)

    def longest_wait(self, priority: int) -> float:
        """Return the seconds for which the next response has waited, or 0 if one of this priority would go first."""
        with self._lock:
            return monotonic() - self._waiting[0].at if self._waiting and self._waiting[0].priority <= priority else 0

    def add(self, fetches: list[Fetch]) -> None:
        now = monotonic()
        with self._lock:
            for fetch in fetches:
                heappush(self._waiting, Arrival(fetch.priority, next(self._numbers), now, fetch))
            self._wake_a_thread()

    def check_threads(self) -> None:
        """Put a further thread to work if those that run are stalled. Call it often while there is a backlog."""
        if self._waiting:
            with self._lock:
                self._wake_a_thread()

    def withdraw(self, wanted: Callable[[Fetch], bool], *, older_than: float) -> list[Fetch]:
        """Take back some of the fetches that have waited for so many seconds."""
        with self._lock:
            cutoff = monotonic() - older_than
            taken = {each.number: each.fetch for each in self._waiting if each.at < cutoff and wanted(each.fetch)}
            self._waiting = [each for each in self._waiting if each.number not in taken]
            heapify(self._waiting)
        return list(taken.values())

    def count_stuck(self, can_be_withdrawn: Callable[[Fetch], bool]) -> int:
        """Return how many fetches will get no result, because of handlers that are past their deadline."""
        with self._lock:
            late = [thread for thread in self._running if self._watches[thread].is_abandoned()]
            stuck = sum(len(self._batches[thread]) if thread in self._batches else 1 for thread in late)
            if len(late) == len(self._running) >= self._shared_threads and not self._choose():
                return stuck + sum(not can_be_withdrawn(each.fetch) for each in self._waiting)
            return stuck

    def close(self) -> None:
        """End the threads. Nothing may be waiting."""
        with self._lock:
            self._closed = True
            self._changed.notify_all()
        for thread in self._threads:
            thread.join()

    def _wake_a_thread(self) -> None:
        if self._awake > len(self._running) or not (arrival := self._choose()):
            return
        # Quick handlers only compute, and several threads of those would spend their time passing the GIL around.
        if self._awake and self._costs[arrival.fetch.tag.feed].is_quick and monotonic() - self._began_at < STALLED:
            return
        if monotonic() - self._began_at < BLOCKED and self._fits_a_next_batch(arrival.fetch.tag):
            return
        if self._awake < len(self._threads):
            self._changed.notify()
        elif not self._start_thread():
            return
        self._awake += 1

    def _fits_a_next_batch(self, attempt: PullAttempt) -> bool:
        """Say whether a thread is on a batch of such pulls. A second thread would halve the size of the batches."""
        if not attempt.feed._takes_batches or (key := batch_key(attempt)) is None:
            return False
        return not self._costs[attempt.feed].may_be_slow and key in map(batch_key, self._running.values())

    def _start_thread(self) -> bool:
        thread = threading.Thread(target=self._serve, name="paceline-handler", daemon=True)
        try:
            thread.start()
        except RuntimeError:  # The process may have no more threads just now.
            return False
        self._threads.append(thread)
        return True

    def _choose(self) -> Arrival | None:
        """Return the arrival that a free thread should take, if there is one."""
        running = len(self._running)
        if not self._waiting or running >= self._shared_threads + SPARE_HANDLER_THREADS:
            return None
        if running < self._shared_threads:
            if not self._must_yield(self._waiting[0]):
                return self._waiting[0]
        elif monotonic() - self._began_at < BLOCKED and not self._is_most_urgent(self._waiting[0]):
            return None
        return min(filter(self._may_begin, self._waiting), default=None)

    def _may_begin(self, arrival: Arrival) -> bool:
        if self._must_yield(arrival):
            return False
        feed, spares_in_use = arrival.fetch.tag.feed, len(self._running) - self._shared_threads
        if spares_in_use < 0:
            return True
        if any(attempt.feed is feed for attempt in self._running.values()):
            return False
        is_last_thread = spares_in_use == SPARE_HANDLER_THREADS - 1
        return not is_last_thread or not self._costs[feed].may_be_slow or self._is_most_urgent(arrival)

    def _is_most_urgent(self, arrival: Arrival) -> bool:
        return all(arrival.priority < attempt.job.priority for attempt in self._running.values())

    def _must_yield(self, arrival: Arrival) -> bool:
        if arrival.fetch.tag.feed._forms_groups and self._gathers(arrival):
            return True
        return self._holds_up_timed_pulls(arrival) and monotonic() < self._heavy_may_begin_at

    def _gathers(self, arrival: Arrival) -> bool:
        """Say whether a page is to wait for a thread that is busy with its like: more threads make small groups."""
        like = arrival.fetch.tag.feed, arrival.priority
        is_under_way = any((attempt.feed, attempt.job.priority) == like for attempt in self._running.values())
        return is_under_way and arrival.may_join_a_group and monotonic() - arrival.at < GATHER

    def _holds_up_timed_pulls(self, arrival: Arrival) -> bool:
        return arrival.priority >= self.timed_priority and self._costs[arrival.fetch.tag.feed].is_heavy

    def _take(self, thread: threading.Thread) -> Arrival | None:
        self._running.pop(thread, None)
        if not (arrival := self._choose()):
            return None
        if arrival is self._waiting[0]:
            heappop(self._waiting)
        else:
            self._waiting.remove(arrival)
            heapify(self._waiting)
        self._running[thread] = attempt = arrival.fetch.tag
        self._began_at = monotonic()
        if not (cost := self._costs[attempt.feed]).is_quick:
            if self._holds_up_timed_pulls(arrival):
                self._heavy_may_begin_at = self._began_at + cost.cpu_seconds / HEAVY_SHARE
            if self._waiting:
                self._wake_a_thread()
        return arrival

    def _next(self, thread: threading.Thread, processor: BatchProcessor) -> Arrival | None:
        with self._lock:
            if arrival := self._take(thread):
                return arrival
        processor.transaction.close_on_server()
        with self._lock:
            while not (arrival := self._take(thread)) and not self._closed:
                self._awake -= 1
                self._shift.wake()  # With no more results on their way, those at hand should be recorded.
                self._changed.wait()
            return arrival

    def _serve(self) -> None:
        try:
            thread, processor = threading.current_thread(), BatchProcessor(self._shift)
            with self._lock:
                watch = self._watches[thread] = self._shift.add_thread()
            while arrival := self._next(thread, processor):
                if not self._handle(arrival, processor, watch):
                    return
                del arrival  # It would keep a request's body in memory while this thread waits.
            processor.transaction.close()
            db.discard_connection()
        except BaseException:
            log.exception("A handler thread failed, so its worker is replaced")
            os._exit(1)

    def _handle(self, arrival: Arrival, processor: BatchProcessor, watch: ThreadWatch) -> bool:
        """Return False if the handler ended too late. It then counts as still running, until the worker is killed."""
        attempt = (fetch := arrival.fetch).tag
        if (feed := attempt.feed)._takes_batches and attempt.is_for_the_feed:
            return self._handle_batch(self._with_others_at_hand(arrival), processor, watch)
        cost = self._costs[feed]
        if feed._forms_groups and len(group := self._group_of(arrival)) > 1:
            return self._handle_group(group, processor, watch)
        # Reading a thread's CPU time is a system call, which a quick handler is spared.
        began, cpu_began = monotonic(), None if cost.is_quick else thread_time()
        watch.begin(attempt.job.id, feed.seconds_for_handler())
        try:
            result = processor.process(fetch, arrival.at, partial(_end_watch, watch))
        except Interrupted:
            return False
        if not processor.transaction.is_open:
            self._shift.tidy_connections()
        if fetch.response and fetch.response.status < 300:
            cost.note(monotonic() - began, 0 if cpu_began is None else thread_time() - cpu_began)
        self._pass_on(fetch, result)
        return True

    def _pass_on(self, fetch: Fetch, result: Result) -> None:
        fetch.response = None
        fetch.release()
        self._on_result(result)

    def _with_others_at_hand(self, first: Arrival) -> list[Arrival]:
        """Take the arrivals that may share a call of `on_responses` with this one."""
        if (key := batch_key(first.fetch.tag)) is None:
            return [first]
        most = first.fetch.tag.feed.batch_size
        return self._with(first, lambda each: batch_key(each.fetch.tag) == key and each.fetch.tag.is_for_the_feed, most)

    def _group_of(self, first: Arrival) -> list[Arrival]:
        if not (first.may_join_a_group and (key := group_key(first.fetch))):
            return [first]
        most = largest_group(first.fetch.tag, self._costs[first.fetch.tag.feed])
        return self._with(first, lambda each: each.may_join_a_group and group_key(each.fetch) == key, most)

    def _with(self, first: Arrival, is_alike: Callable[[Arrival], bool], most: int) -> list[Arrival]:
        with self._lock:
            others = sorted(filter(is_alike, self._waiting))[: max(most - 1, 0)]
            if taken := {each.number for each in others}:
                self._waiting = [each for each in self._waiting if each.number not in taken]
                heapify(self._waiting)
        return [first, *others]

    def _handle_batch(self, arrivals: list[Arrival], processor: BatchProcessor, watch: ThreadWatch) -> bool:
        batches = processor.process_batch([(each.fetch, each.at) for each in arrivals], partial(_watched, watch))
        return self._handle_many(arrivals, lambda: chain.from_iterable(batches), processor)

    def _handle_group(self, arrivals: list[Arrival], processor: BatchProcessor, watch: ThreadWatch) -> bool:
        processor.transaction.close()
        process, fetches = GroupProcessor(self._shift).process_group, [(each.fetch, each.at) for each in arrivals]
        return self._handle_many(arrivals, partial(process, fetches, partial(_watched, watch)), processor)

    def _handle_many(
        self, arrivals: list[Arrival], results: Callable[[], Iterable[Result]], processor: BatchProcessor
    ) -> bool:
        """Those that get no result, as when their group has been undone, wait to be handled alone."""
        thread, cost = threading.current_thread(), self._costs[arrivals[0].fetch.tag.feed]
        unfinished = {each.fetch.tag.job.id: each for each in arrivals}
        with self._lock:
            self._batches[thread] = unfinished
        began, cpu_began, answered = monotonic(), thread_time(), False
        try:
            for result in results():
                answered |= (result.http_status or 500) < 300
                self._pass_on(unfinished.pop(result.attempt.job.id).fetch, result)
        except Interrupted:
            return False
        with self._lock:
            for arrival in self._batches.pop(thread).values():
                heappush(self._waiting, arrival._replace(may_join_a_group=False))
        if not processor.transaction.is_open:
            self._shift.tidy_connections()
        if answered:
            cost.note(monotonic() - began, thread_time() - cpu_began, len(arrivals))
        return True


def _watched(watch: ThreadWatch, job: ClaimedJob, code: Callable[[], T], timeout: float | None) -> T:
    watch.begin(job.id, timeout)
    result = code()
    _end_watch(watch)
    return result


def _end_watch(watch: ThreadWatch) -> None:
    if watch.is_abandoned():
        raise Interrupted(StopReason.TIMED_OUT)
    watch.end()
