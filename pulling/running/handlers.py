"""The few threads that run feeds' code, so that hundreds of requests in flight need only a few connections."""

import heapq
import os
import threading
import time
from collections.abc import Callable
from itertools import count

from logging_json import Logger
from pulling.running.flight import Flight
from pulling.running.handling import Handling
from scheduled_actions.conf import conf
from scheduled_actions.durations import to_seconds
from scheduled_actions.engine import db
from scheduled_actions.engine.cluster import connections
from scheduled_actions.engine.cluster.board import Watch
from scheduled_actions.engine.cluster.worker_shift import WorkerShift
from scheduled_actions.engine.queue import NO_JOB

log = Logger("pulling")
STALLED = 0.003  # With no handler begun for this long, the running ones are waiting for something.
SLOW = 0.0003
FIRST = float("-inf")

Errand = Callable[[], None]


class Handlers:
    """Takes work in order of priority. One thread is fastest while handlers only compute, so others join on demand."""

    def __init__(self, shift: WorkerShift, handled: Callable[[Flight], None]) -> None:
        self.shift, self._handled = shift, handled
        self._heap: list[tuple[float, int, Flight | Errand]] = []
        self._order = count()
        self._wanted = threading.Condition(threading.Lock())
        self._threads: list[threading.Thread] = []
        self._awake = 0
        self._began_at = 0.0
        self._typical = 0.0
        self._closed = False

    @property
    def backlog(self) -> int:
        return len(self._heap)

    def add(self, flights: list[Flight]) -> None:
        with self._wanted:
            for flight in flights:
                heapq.heappush(self._heap, (flight.job.priority, next(self._order), flight))
            self._staff()

    def run_first(self, errand: Errand) -> None:
        with self._wanted:
            heapq.heappush(self._heap, (FIRST, next(self._order), errand))
            self._staff()

    def nudge(self) -> None:
        if self._heap:
            with self._wanted:
                self._staff()

    def close(self) -> None:
        with self._wanted:
            self._closed = True
            self._wanted.notify_all()
        for thread in self._threads:
            thread.join()

    def _staff(self) -> None:
        needed = not self._awake or self._typical > SLOW or time.monotonic() - self._began_at > STALLED
        if needed and self._awake < conf().HANDLER_THREADS and not self._closed:
            self._awake += 1
            self._began_at = time.monotonic()
            if self._awake > len(self._threads):
                watch = self.shift.watch_for_thread()
                self._threads.append(
                    threading.Thread(target=self._run, args=(watch,), name="paceline-handler", daemon=True)
                )
                self._threads[-1].start()
            else:
                self._wanted.notify()

    def _run(self, watch: Watch) -> None:
        handling = Handling(self.shift)
        try:
            while work := self._next(handling):
                if isinstance(work, Flight):
                    self._handle(work, handling, watch)
                else:
                    handling.envelope.close()
                    watch.begin(NO_JOB.id, conf().HANDLER_TIMEOUT)
                    work()
                    watch.job = 0
            handling.envelope.close()
            db.discard_connection()
        except BaseException:
            log.exception("A handler thread failed, so its worker is replaced")
            os._exit(1)

    def _next(self, handling: Handling) -> Flight | Errand | None:
        with self._wanted:
            if self._heap:
                return heapq.heappop(self._heap)[2]
        handling.envelope.rest()
        with self._wanted:
            while not self._heap and not self._closed:
                self._awake -= 1
                self.shift.bell.ring()
                self._wanted.wait()
            return heapq.heappop(self._heap)[2] if self._heap else None

    def _handle(self, flight: Flight, handling: Handling, watch: Watch) -> None:
        began = self._began_at = time.monotonic()
        flight.backlogged = began - flight.arrived_at
        timeout = flight.feed.handler_timeout
        watch.begin(
            flight.job.id, conf().HANDLER_TIMEOUT if timeout is None else to_seconds(timeout, "handler_timeout")
        )
        handling.handle(flight)
        watch.job = 0
        if not handling.envelope.is_open:
            connections.tidy()
        self._typical += (time.monotonic() - began - self._typical) / 32
        self._handled(flight)
