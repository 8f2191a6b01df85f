"""Runs the pull worker of a cluster under `drain` and `advance`: one pull at a time, on the test's thread.

Responses for `on_responses` are held until their batch is full, or the worker has nothing as urgent left to send.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pulling.provider import Provider
from pulling.queues import provider_in
from pulling.running.attempt import PullAttempt, Result
from pulling.running.batches import BatchProcessor, batch_key, unguarded
from pulling.running.costs import FeedCosts
from pulling.running.runtime import Runtime
from pulling.running.worker import PullWorker
from pulling.testing.transport import SynchronousTransport
from pulling.transport import Fetch
from scheduled_actions.engine import Job, Shift, clock, db, queue


def serve(shift: Shift) -> None:
    try:
        InlineWorker(SynchronousRuntime()).serve(shift)
    except BaseException:  # Such as `UnexpectedRequest`. There is no dispatcher here to rescue what was claimed.
        with db.transaction():
            queue.put_back(list(Job.objects.running().filter(shift=shift.token)))
        raise


class InlineHandlers:
    """Has the members of `HandlerPool`, and handles each response as it is added."""

    backlog = 0
    timed_priority = math.inf

    def __init__(self, shift: Shift, on_result: Callable[[Result], None]) -> None:
        self._processor, self._on_result = BatchProcessor(shift), on_result

    def add(self, fetches: list[Fetch]) -> None:
        for fetch in fetches:
            with self._releasing([fetch]):
                self._on_result(self._processor.process_alone(fetch, clock.monotonic()))

    def add_batch(self, fetches: list[Fetch]) -> None:
        with self._releasing(fetches):
            for results in self._processor.process_batch([(fetch, clock.monotonic()) for fetch in fetches], unguarded):
                for result in results:
                    self._on_result(result)

    @contextmanager
    def _releasing(self, fetches: list[Fetch]) -> Iterator[None]:
        try:
            yield
        finally:
            self._processor.transaction.close()
            for fetch in fetches:
                fetch.response = None
                fetch.release()

    def longest_wait(self, priority: int) -> float:
        return 0

    def withdraw(self, wanted: Callable[[Fetch], bool], *, older_than: float) -> list[Fetch]:
        return []

    def count_stuck(self, can_be_withdrawn: Callable[[Fetch], bool]) -> int:
        return 0

    def check_threads(self) -> None:
        pass

    def close(self) -> None:
        pass


class InlineWorker(PullWorker):
    """A response that is held does not count as claimed, so the worker goes on to its next pull."""

    _handlers: InlineHandlers

    def __init__(self, runtime: Runtime) -> None:
        super().__init__(runtime)
        self._held: dict[object, list[Fetch]] = {}

    def _on_arrival(self, fetches: list[Fetch]) -> None:
        for fetch in fetches:
            attempt: PullAttempt = fetch.tag
            for key in [key for key, held in self._held.items() if held[0].priority < fetch.priority]:
                self._handle_held(key)
            is_for_a_batch = attempt.feed._takes_batches and attempt.is_for_the_feed
            if not (is_for_a_batch and fetch.response and fetch.response.status < 300 and (key := batch_key(attempt))):
                super()._on_arrival([fetch])
                continue
            fetch.response.received_at = clock.now()
            self._held.setdefault(key, []).append(fetch)
            self._capacity.remove(channel := self._channels[provider_in(attempt.job.queue)], [attempt])
            self._planner.note_results(channel, clock.monotonic())
            self._should_look = True
            if len(self._held[key]) >= attempt.feed.batch_size:
                self._handle_held(key)

    def _handle_held(self, key: object) -> None:
        for fetch in (fetches := self._held.pop(key)):
            self._capacity.add(self._channels[provider_in(fetch.tag.job.queue)], [fetch.tag])
        self._handlers.add_batch(fetches)

    def _wait(self) -> None:
        if self._held and not (self._should_look or self._results):
            self._handle_held(next(iter(self._held)))
        super()._wait()

    def _wind_down(self, seconds: float) -> None:
        for key in list(self._held):
            self._handle_held(key)
        super()._wind_down(seconds)


class SynchronousRuntime(Runtime):
    concurrent = False

    def most_pulls(self) -> int:
        return 1

    def transport(
        self, provider: type[Provider], *, limited: bool, done: Callable[[list[Fetch]], None], wake: Callable[[], None]
    ) -> SynchronousTransport:
        return SynchronousTransport(limited=limited, done=done, wake=wake)

    def handler_pool(self, shift: Shift, costs: FeedCosts, on_result: Callable[[Result], None]) -> InlineHandlers:
        return InlineHandlers(shift, on_result)

    def in_background(self, work: Callable[[], None]) -> None:
        work()
