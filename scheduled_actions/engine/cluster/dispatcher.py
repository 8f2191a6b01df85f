"""The dispatcher keeps the heartbeat, fires what is due and hands out shifts. It runs no user code."""

import logging
import time
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from django.db import connection, reset_queries
from django.db.models import QuerySet

from logging_json import Logger
from scheduled_actions.conf import conf
from scheduled_actions.engine import clock, db
from scheduled_actions.engine.cluster import child
from scheduled_actions.engine.cluster.allocator import WorkerAllocator
from scheduled_actions.engine.cluster.heartbeat import Heartbeat
from scheduled_actions.engine.cluster.listener import Listener
from scheduled_actions.engine.cluster.maintenance import MaintenanceLane
from scheduled_actions.engine.cluster.rescue import rescue
from scheduled_actions.engine.cluster.shared_state import SITE, WorkerState
from scheduled_actions.engine.errors import StopReason
from scheduled_actions.engine.execution import lanes
from scheduled_actions.engine.jobs.pending import PendingWorkQuery
from scheduled_actions.engine.jobs.timers import Timer
from scheduled_actions.engine.models import Job

T = TypeVar("T")
log = Logger(__name__)
POLL_WHILE_LISTENING = 0.5
POLL_WHILE_BUSY = 0.05
WARM_UP = 0.75  # Shifts start this long before their work falls due, so that they are connected by then.
LEAST_PAUSE = 0.015  # The least time between passes that achieve nothing, however often it is woken.


class SiteTasks(Protocol):
    """The site's own django-q2 tasks."""

    def probe(self) -> QuerySet[Any]: ...
    def any_due(self) -> bool: ...
    def unlock(self, task: int) -> None: ...


class Dispatcher:
    def __init__(self, site_tasks: SiteTasks) -> None:
        self.site_tasks = site_tasks
        self.shared, self.watchdog = child.current().shared, child.current().watchdog
        self.heartbeat = Heartbeat(self.shared)
        self.allocator = WorkerAllocator(self.shared)
        self.listener = Listener(self.shared)
        self._pending: PendingWorkQuery | None = None
        self._next_pass_at = self._pause_until = self._count_again_at = 0.0
        self._last_error = ""
        self._queries_cancelled: dict[int, int] = {}

    def next_shifts(self) -> list[str]:
        """Wait until there is something to look at, make one pass, and return the lanes to give a free worker."""
        time.sleep(max(min(self._pause_until, self._next_pass_at) - time.monotonic(), 0))
        self.shared.dispatcher_wakeup.wait(self._next_pass_at - time.monotonic())
        status = self.shared.status
        status.last_pass_at, status.dispatch_stopped = time.monotonic(), status.stopping
        reset_queries()
        return self.attempt(self._pass) or []

    def attempt(self, work: Callable[[], T]) -> T | None:
        """Use the database once. An exception that reached django-q2 would stop the heartbeat for ten seconds."""
        try:
            result = self.watchdog.timed(work)
        except Exception as error:
            self._failed(error)
            return None
        if self._last_error:
            self._recovered()
        return result

    def _failed(self, error: Exception) -> None:
        if db.is_deadlock(error):  # It is no outage, so it is not logged as an error.
            log.event("transaction.retried", "The dispatcher tries again: %s", error, level=logging.WARNING)
            self._next_pass_at = self._pause_until = time.monotonic() + LEAST_PAUSE
            return
        if (message := str(error) or repr(error)) != self._last_error:
            self._last_error = message
            transient = db.is_transient(error)
            hint = " Has `manage.py migrate` been run?" if db.is_missing_table(error) else ""
            text = "The dispatcher cannot use the database, and keeps trying.%s %s"
            log.event("database.lost", text, hint, message, level=logging.ERROR, exc_info=not transient)
        self.heartbeat.note_outage()
        db.discard_connection()
        self._next_pass_at = self._pause_until = time.monotonic() + 0.2

    def _recovered(self) -> None:
        self._last_error = ""
        log.event("database.reconnected", "The dispatcher is using the database again", level=logging.WARNING)
        if time.monotonic() - self.watchdog.cut_at < 2:
            # The listener's connection may have gone silent like ours. It sends no query, so it would never notice.
            self.watchdog.cut(self.watchdog.connection_of(self.listener.thread.ident or 0))

    def _pass(self) -> list[str]:
        status = self.shared.status
        if connection.connection is None:
            db.backend().bound_session()
        if status.work_ended:
            self.heartbeat.deregister()
            status.dispatcher_done = True
            return []
        if time.monotonic() >= self.heartbeat.due_at:
            self.heartbeat.beat()
        for worker in self.shared.workers:
            if worker.dead:
                self._rescue_jobs_of(worker)
        self._relay_cancels()
        poll = POLL_WHILE_LISTENING if self.listener.listening else conf().POLL_INTERVAL
        self._next_pass_at = min(time.monotonic() + poll, self.heartbeat.due_at)
        self._pause_until = time.monotonic() + LEAST_PAUSE
        return [] if status.dispatch_stopped else self._dispatch()

    def _dispatch(self) -> list[str]:
        self._pending = self._pending or PendingWorkQuery(
            self.shared.cluster, {SITE: self.site_tasks.probe()}, prepared=True
        )
        found = self._pending.run()
        for timer, earliest in found.timers:
            self._fire_or_wait(timer, earliest)
        soon = clock.time() + WARM_UP
        expected = {
            timer.feeds: self._shifts_for(timer) for timer, earliest in found.timers if timer.feeds and earliest < soon
        }
        wanting = [lane for lane in found.lanes if lane != SITE or self.site_tasks.any_due()]
        status = self.shared.status
        if time.monotonic() >= status.maintenance_at:
            wanting.append(MaintenanceLane.name)
        if wanting:
            self._next_pass_within(POLL_WHILE_BUSY)
        if not self.shared.isolated_workers() and (starting := self.allocator.plan(wanting, expected)):
            self._pause_until = 0
            self._next_pass_within(0.002)
            return starting
        return []

    def _shifts_for(self, timer: Timer) -> int:
        """Return the shifts to warm up for a timer's next rows. A lane that scales up at once gets one each."""
        if lanes.named(timer.feeds).scale_up_after or time.monotonic() < self._count_again_at:
            return 1
        self._count_again_at = time.monotonic() + WARM_UP
        return timer.due_by(clock.at(clock.time() + WARM_UP))[: len(self.shared.workers)].count()

    def _fire_or_wait(self, timer: Timer, earliest: float) -> None:
        if (wait := earliest - clock.time()) > 0:
            self._next_pass_within(wait)
        else:
            # What is due and was not fired is locked by someone else, for now.
            self._next_pass_within(0 if timer.fire() else POLL_WHILE_BUSY)

    def _next_pass_within(self, seconds: float) -> None:
        self._next_pass_at = min(self._next_pass_at, time.monotonic() + seconds)

    def _rescue_jobs_of(self, worker: WorkerState) -> None:
        """Rescue a dead worker's jobs, and only then let the process that replaced it take tasks."""
        if worker.site_task and not worker.begun:
            self.site_tasks.unlock(worker.site_task)
        if worker.shift:
            db.backend().end_sessions(self.shared.session_tag(worker))
        held = Job.objects.running().filter(cluster=self.shared.cluster, shift=worker.shift)
        rescue(held, {thread.job: thread.stop_reason() for thread in worker.running_threads()})
        if not held.exists():
            worker.shift, worker.dead = 0, False

    def _relay_cancels(self) -> None:
        """Request a stop of running code that was cancelled, or whose claim is gone. The sentinel then signals it."""
        cancellable = []
        for worker in self.shared.workers:
            thread = worker.threads[0]
            run_number, job, claim = thread.run_number, thread.job, thread.claim
            if not (worker.shift and job) or worker.dead:
                continue
            if thread.stop_reason():
                self._cancel_query(worker, run_number)
            elif thread.cancellable:
                cancellable.append((thread, run_number, job, claim))
        if cancellable:
            rows = Job.objects.filter(pk__in=[job for _, _, job, _ in cancellable])
            cancelled = {(pk, claim): flag for pk, claim, flag in rows.values_list("pk", "claim", "cancelled")}
            for thread, run_number, job, claim in cancellable:
                if cancelled.get((job, claim), True) and thread.job == job:
                    reason = StopReason.CANCELLED if (job, claim) in cancelled else StopReason.LOST_CLAIM
                    thread.request_stop(run_number, reason)

    def _cancel_query(self, worker: WorkerState, run_number: int) -> None:
        """Stop the query of code that the signal did not reach: most drivers wait for the server in C."""
        lingering = time.monotonic() - worker.threads[0].stop_requested_at > 0.3
        if lingering and worker.session and self._queries_cancelled.get(worker.index) != run_number:
            self._queries_cancelled[worker.index] = run_number
            try:
                db.backend().cancel_query(worker.session)
            except Exception as error:
                if db.is_transient(error):
                    raise
