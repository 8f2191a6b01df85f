"""The dispatcher keeps the heartbeat, fires what is due and hands out shifts. It runs no user code."""

import logging
import time
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from django.db import connection, reset_queries
from django.db.models import QuerySet

from logging_json import Logger
from scheduled_actions.conf import conf
from scheduled_actions.engine import clock, db, lanes, sql
from scheduled_actions.engine.cluster import member
from scheduled_actions.engine.cluster.board import SITE, Slot
from scheduled_actions.engine.cluster.heartbeat import Heartbeat
from scheduled_actions.engine.cluster.listener import Listener
from scheduled_actions.engine.cluster.staffing import Staffing
from scheduled_actions.engine.cluster.upkeep import UpkeepLane
from scheduled_actions.engine.errors import Verdict
from scheduled_actions.engine.models import Job
from scheduled_actions.engine.rescue import rescue
from scheduled_actions.engine.survey import Survey
from scheduled_actions.engine.timers import Timer

T = TypeVar("T")
log = Logger(__name__)
POLL_WHILE_LISTENING = 0.5
POLL_WHILE_BUSY = 0.05
WARM_UP = 0.75
BREATHER = 0.015  # The least time between passes that achieve nothing, however often the bell rings.


class SiteTasks(Protocol):
    """The site's own django-q2 tasks."""

    def probe(self) -> QuerySet[Any]: ...
    def any_due(self) -> bool: ...
    def unlock(self, task: int) -> None: ...


class Dispatcher:
    def __init__(self, site_tasks: SiteTasks) -> None:
        self.site_tasks = site_tasks
        self.board, self.watchdog = member.current().board, member.current().watchdog
        self.heartbeat = Heartbeat(self.board)
        self.staffing = Staffing(self.board)
        self.listener = Listener(self.board)
        self._survey: Survey | None = None
        self._look_at = self._rest_until = self._count_again_at = 0.0
        self._fault = ""
        self._queries_cancelled: dict[int, int] = {}

    def next_shifts(self) -> list[str]:
        """Wait until there is something to look at, make one pass, and return the lanes to give a free worker."""
        time.sleep(max(min(self._rest_until, self._look_at) - time.monotonic(), 0))
        self.board.dispatcher_bell.wait(self._look_at - time.monotonic())
        state = self.board.state
        state.pulse, state.closed = time.monotonic(), state.stopping
        reset_queries()
        return self.attempt(self._pass) or []

    def attempt(self, work: Callable[[], T]) -> T | None:
        """Use the database once. An exception that reached django-q2 would stop the heartbeat for ten seconds."""
        try:
            result = self.watchdog.timed(work)
        except Exception as error:
            self._failed(error)
            return None
        if self._fault:
            self._recovered()
        return result

    def _failed(self, error: Exception) -> None:
        if db.is_deadlock(error):  # It is no outage, and should wake nobody.
            log.event("transaction.retried", "The dispatcher tries again: %s", error, level=logging.WARNING)
            self._look_at = self._rest_until = time.monotonic() + BREATHER
            return
        if str(error) != self._fault:
            self._fault = str(error) or repr(error)
            passing = db.is_passing(error)
            hint = "" if passing else " Has `manage.py migrate` been run?"
            text = "The dispatcher cannot use the database, and keeps trying.%s %s"
            log.event("database.lost", text, hint, error, level=logging.ERROR, exc_info=not passing)
        self.heartbeat.broke()
        db.discard_connection()
        self._look_at = self._rest_until = time.monotonic() + 0.2

    def _recovered(self) -> None:
        self._fault = ""
        log.event("database.reconnected", "The dispatcher is using the database again", level=logging.WARNING)
        if time.monotonic() - self.watchdog.cut_at < 2:
            # A new connection works at once where ours went silent, so the cluster's others are dead too.
            self.watchdog.cut_at = float("-inf")
            self.board.state.epoch += 1

    def _pass(self) -> list[str]:
        state = self.board.state
        if connection.connection is None:
            sql.bound_session()
        if state.finished:
            self.heartbeat.sign_off()
            state.signed_off = True
            return []
        if time.monotonic() >= self.heartbeat.due_at:
            self.heartbeat.beat()
        for slot in self.board.slots:
            if slot.dead:
                self._bury(slot)
        self._relay_cancels()
        poll = POLL_WHILE_LISTENING if self.listener.listening else conf().POLL_INTERVAL
        self._look_at = min(time.monotonic() + poll, self.heartbeat.due_at)
        self._rest_until = time.monotonic() + BREATHER
        return [] if state.closed else self._dispatch()

    def _dispatch(self) -> list[str]:
        self._survey = self._survey or Survey(self.board.cluster, {SITE: self.site_tasks.probe()}, prepared=True)
        found = self._survey.take()
        for timer, earliest in found.timers:
            self._attend(timer, earliest)
        soon = clock.time() + WARM_UP
        expected = {
            timer.feeds: self._shifts_for(timer) for timer, earliest in found.timers if timer.feeds and earliest < soon
        }
        wanting = [lane for lane in found.lanes if lane != SITE or self.site_tasks.any_due()]
        state = self.board.state
        if time.monotonic() >= state.upkeep_at:
            wanting.append(UpkeepLane.name)
        if wanting:
            self._look_in(POLL_WHILE_BUSY)
        if starting := self.staffing.plan(wanting, expected):
            self._rest_until = 0
            self._look_in(0.002)
        return starting

    def _shifts_for(self, timer: Timer) -> int:
        """Return the shifts to warm up for a timer's next rows. A lane with no patience would take one for each."""
        if lanes.named(timer.feeds).patience or time.monotonic() < self._count_again_at:
            return 1
        self._count_again_at = time.monotonic() + WARM_UP
        return timer.due_by(clock.at(clock.time() + WARM_UP))[: len(self.board.slots)].count()

    def _attend(self, timer: Timer, earliest: float) -> None:
        if (wait := earliest - clock.time()) > 0:
            self._look_in(wait)
        else:
            # What is due and was not fired is locked by someone else, for now.
            self._look_in(0 if timer.fire() else POLL_WHILE_BUSY)

    def _look_in(self, seconds: float) -> None:
        self._look_at = min(self._look_at, time.monotonic() + seconds)

    def _bury(self, slot: Slot) -> None:
        """Rescue a dead worker's jobs, and only then give its slot to its successor."""
        if slot.site_task and not slot.begun:
            self.site_tasks.unlock(slot.site_task)
        if slot.shift:
            sql.end_sessions(self.board.session_tag(slot))
        held = Job.objects.running().filter(cluster=self.board.cluster, shift=slot.shift)
        rescue(held, {watch.job: watch.verdict() for watch in slot.watching()})
        if not held.exists():
            slot.shift, slot.dead = 0, False

    def _relay_cancels(self) -> None:
        """Condemn running code that was cancelled, or whose claim is gone. The sentinel then stops it."""
        watched = []
        for slot in self.board.slots:
            watch = slot.watches[0]
            turn, job, claim = watch.turn, watch.job, watch.claim
            if not (slot.shift and job) or slot.dead:
                continue
            if watch.verdict():
                self._cancel_query(slot, turn)
            elif watch.cancellable:
                watched.append((watch, turn, job, claim))
        if watched:
            rows = Job.objects.filter(pk__in=[job for _, _, job, _ in watched]).values_list("pk", "claim", "cancelled")
            cancelled = {(pk, claim): flag for pk, claim, flag in rows}
            for watch, turn, job, claim in watched:
                if cancelled.get((job, claim), True) and watch.job == job:
                    watch.condemn(turn, Verdict.CANCELLED if (job, claim) in cancelled else Verdict.LOST_CLAIM)

    def _cancel_query(self, slot: Slot, turn: int) -> None:
        """Stop the query of code that the signal did not reach: most drivers wait for the server in C."""
        lingering = time.monotonic() - slot.watches[0].condemned_at > 0.3
        if lingering and slot.session and self._queries_cancelled.get(slot.index) != turn:
            self._queries_cancelled[slot.index] = turn
            try:
                sql.cancel_query(slot.session)
            except Exception as error:
                if db.is_passing(error):
                    raise
