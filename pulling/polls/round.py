"""One turn of one poll: ask, judge the answer, and wait, call back or give up."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

from logging_json import Logger, log_context
from pulling.models import PollState, QueuedPull
from pulling.models.poll_state import REF, ended_as
from pulling.queueing import enqueue, tickets
from pulling.request import Request
from pulling.running.flight import POLL_REF
from scheduled_actions.engine import clock, lanes, queue
from scheduled_actions.engine.db import transaction
from scheduled_actions.engine.errors import USER_ERRORS, ClaimLost, Interrupted, Verdict, describe
from scheduled_actions.engine.queue import Claimed
from scheduled_actions.engine.retry import Retry
from scheduled_actions.engine.shift import Shift, call
from scheduled_actions.engine.storable import check_json

T = TypeVar("T")
log = Logger("pulling")
Status, Stage = PollState.Status, PollState.Stage
LEAST_PATIENCE = 60.0  # For a request's answer, however near the timeout is.
NEVER = 100 * 365 * 86_400.0


class Round:
    def __init__(self, shift: Shift, job: Claimed, code: dict[str, Any]) -> None:
        self.shift, self.job, self.code = shift, job, code
        self.rows = PollState.objects.filter(pk=str(job.ref).removeprefix(REF))

    def run(self) -> None:
        if (state := self.shift.persist(self.rows.first)) is None:
            self.shift.persist(lambda: queue.finish([self.job]))
            return
        self.state, self.plan = state, state.plan
        with log_context(poll=state.pk):
            if error := lanes.cut_short(self.job):
                self._give_up(Status.FAILED, error=describe(error))
            elif state.stage == Stage.SATISFIED:
                self._call_back()
            elif state.stage == Stage.ANSWERED:
                self._judge_answer()
            elif state.stage == Stage.REQUESTED or state.next_poll_at is None:
                self._give_up(Status.TIMED_OUT)
            elif "feed" in self.plan["source"]:
                self._request()
            else:
                self._judge(lambda: check_json(self._call("source"), "The poll's result"))

    def _request(self) -> None:
        feed = self.code[self.plan["source"]["feed"]]
        # Its answer is for this poll alone, so it merges with no twin.
        ticket = tickets(feed, Request.from_stored(self.plan["source"]["request"]))[0] | {"key": None}
        patience = self.state.timeout_at.timestamp() if self.state.timeout_at else clock.time() + NEVER

        def ask() -> None:
            with transaction():
                if self._wait_until(max(patience, clock.time() + LEAST_PATIENCE), stage=Stage.REQUESTED):
                    enqueue(feed.dotted_path, [ticket], ref=f"{POLL_REF}{self.state.pk}", context=self.job.context)

        self.shift.persist(ask)

    def _judge_answer(self) -> None:
        if self.state.result is None:
            self._miss(self.state.error)
        else:
            self._judge(lambda: self.state.result)

    def _judge(self, ask: Callable[[], Any]) -> None:
        def look() -> tuple[Any, bool]:
            result = ask()
            return result, bool(self._call("until_true", self.state.as_given(result)))

        try:
            result, satisfied = self._guard(look, cancellable=True)
        except USER_ERRORS as error:
            self._miss(describe(error))
            self.shift.report(error)
            return
        if not satisfied:
            self._miss("")
            return
        found = {"stage": Stage.SATISFIED, "result": result, "iteration": self.state.iteration + 1}
        self.shift.persist(partial(self._save, next_poll_at=None, errors=0, error="", **found))
        self._call_back()

    def _miss(self, error: str) -> None:
        state = self.state
        counted = {"iteration": state.iteration + 1, "errors": state.errors + 1 if error else 0, "error": error}
        level = logging.WARNING if error else logging.DEBUG
        log.event("poll.missed", "%s missed%s", state, error and f": {error}", level=level)
        if error and state.errors + 1 >= (self.plan["max_errors"] or float("inf")):
            self._give_up(Status.FAILED, result=None, **counted)
        elif state.timeout_at and state.timeout_at <= clock.now():
            self._give_up(Status.TIMED_OUT, result=None, **counted)
        else:
            self._wait_for_next_poll(stage=Stage.WAITING, result=None, **counted)

    def _wait_for_next_poll(self, **changes: Any) -> None:
        """Wait for the next poll, or for the timeout if that comes first."""
        delays, timeout_at = self.plan["delays"], self.state.timeout_at
        delay = next((delay for until, delay in delays if self.state.iteration < until), delays[-1][1])
        next_at = clock.at(clock.time() + delay)
        wake_at = min(next_at, timeout_at or next_at)
        changes["next_poll_at"] = next_at if wake_at == next_at else None
        self.shift.persist(partial(self._wait_until, wake_at.timestamp(), **changes))

    def _call_back(self) -> None:
        try:
            self._end_with("then", self.state.as_given(self.state.result), Status.SUCCEEDED, error="")
        except ClaimLost:
            raise
        except USER_ERRORS as error:
            wait = self.shift.call_hook(
                self.job, partial(Retry.from_json(self.plan["retry"]).next_wait, error, self.job.tries + 1)
            )
            if wait is None:
                self._give_up(Status.FAILED, error=describe(error))
            else:
                log.event(
                    "poll.retrying", "The callback of %s failed", self.state, level=logging.WARNING, exc_info=error
                )
                self.shift.persist(
                    partial(self._wait_until, clock.time() + wait, self.job.tries + 1, error=describe(error))
                )
            self.shift.report(error)

    def _give_up(self, status: str, **changes: Any) -> None:
        try:
            # Past the limit of crashes, it may be `on_failure` itself that kills.
            step = "on_failure" if self.job.crashes <= lanes.MOST_CRASHES else ""
            self._end_with(step, self.state, status, **changes)
        except ClaimLost:
            raise
        except USER_ERRORS as error:
            log.event("hook.failed", "on_failure of %s failed", self.state, level=logging.ERROR, exc_info=error)
            self._end_with("", None, status, **changes)
            self.shift.report(error)

    def _end_with(self, step: str, argument: Any, status: str, **changes: Any) -> None:
        """End the poll in one transaction with a callback, if it has that one. A cancel that came first wins."""
        changes |= ended_as(status)

        def end() -> None:
            with transaction():
                self._save(**changes)
                queue.finish([self.job])
                withdraw_requests([self.state.pk])

        def call_back_and_end() -> None:
            with self.state.seen_as_ended(changes):
                self._call(step, argument)
            end()

        if step in self.plan:
            self.shift.persist(self._save)  # A cancel that came first spares the callback's outside effects too.
            self._guard(lambda: self.shift.transact(call_back_and_end))
        else:
            self.shift.persist(end)
        succeeded = status == Status.SUCCEEDED
        self.shift.count(succeeded=succeeded, failed=not succeeded)
        log.event(
            "poll.ended",
            "%s: %s",
            self.state,
            status,
            level=logging.INFO if succeeded else logging.ERROR,
            outcome="success" if succeeded else "failure",
            duration=clock.now() - self.state.started_at,
        )

    def _save(self, **changes: Any) -> None:
        """Change the poll while its claim holds and it is not cancelled, or else raise `ClaimLost`."""
        with transaction():
            held = queue.hold(self.job)
            if held and not held.cancelled:
                self.rows.update(**changes)
                vars(self.state).update(changes)
                return
        raise ClaimLost

    def _wait_until(self, moment: float, tries: int = 0, **changes: Any) -> bool:
        with transaction():
            if waits := queue.requeue(self.job, due_at=moment, tries=tries):
                self.rows.update(**changes)
            return waits

    def _guard(self, code: Callable[[], T], *, cancellable: bool = False) -> T:
        try:
            return self.shift.guard(self.job, code, self.plan["step_timeout"], cancellable=cancellable)
        except Interrupted as interrupt:
            if interrupt.verdict != Verdict.TIMED_OUT:
                raise
            raise TimeoutError(f"It ran past its step_timeout of {self.plan['step_timeout']:g} s.") from interrupt

    def _call(self, step: str, *arguments: Any) -> Any:
        return call(self.code[self.plan[step]["function"]], *arguments, **self.plan[step]["keywords"])


def withdraw_requests(polls: list[int]) -> None:
    QueuedPull.objects.filter(ref__in=[f"{POLL_REF}{pk}" for pk in polls]).cancel()
