"""What a poll does each time that its job is claimed: ask, judge the answer, and wait, call back or give up."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from logging_json import Logger, log_context
from pulling import accounts, echoes
from pulling.encryption import Unreadable
from pulling.errors import PullError
from pulling.headers import retry_after
from pulling.models import PollState, QueuedPull
from pulling.models.poll_state import REQUEST_REF, ended_as
from pulling.queueing import enqueue, job_templates
from pulling.request import Request
from pulling.response import Response
from scheduled_actions.batches import joining
from scheduled_actions.engine import (
    USER_ERRORS,
    ClaimedJob,
    ClaimLost,
    Interrupted,
    Ref,
    Retry,
    Shift,
    StopReason,
    call,
    clock,
    db,
    describe,
    failures,
    members,
    next_try,
    queue,
    report_failure,
    storable,
    tracing,
)

T = TypeVar("T")
log = Logger("pulling")
Status, Stage = PollState.Status, PollState.Stage
SHORTEST_WAIT = 60.0  # For a request's answer, however near the timeout is.
NEVER = 100 * 365 * 86_400.0


class PollRun:
    def __init__(self, shift: Shift, job: ClaimedJob, code: dict[str, Any]) -> None:
        self.shift, self.job, self.code = shift, job, code
        self.rows = PollState.objects.filter(pk=Ref.parse(job.ref).id)

    def run(self) -> None:
        if (state := self.shift.retry_until_connected(self.rows.first)) is None:
            self.shift.retry_until_connected(lambda: queue.finish([self.job]))
            return
        self.state, self.plan = state, state.plan
        if "feed" in self.plan["source"] and "sealed" in (state.result or ()):
            with suppress(Unreadable):  # The step that needs it fails for that.
                echoes.take_in_hand(state.as_given(state.result))
        joining.act_for(self.job.batch)
        if state.account is not None:
            accounts.act_for(self.code[self.plan["source"]["feed"]].provider, state.account)
        with log_context(poll=state.pk, **({} if state.account is None else {"account": state.account})):
            if error := failures.error_from_last_try(self.job):
                self._give_up(Status.FAILED, error, error=describe(error))
            elif state.stage == Stage.SATISFIED:
                self._call_back()
            elif state.stage == Stage.ANSWERED:
                self._judge_answer()
            elif state.stage == Stage.REQUESTED or state.next_poll_at is None:
                self._give_up(Status.TIMED_OUT)
            elif "feed" in self.plan["source"]:
                self._request()
            else:
                self._judge(lambda: storable.check_json(self._call("source"), "The poll's result"))

    def _request(self) -> None:
        feed = self.code[self.plan["source"]["feed"]]
        # Its answer is for this poll alone, so it merges with no twin.
        try:
            template = job_templates(feed, Request.from_stored(self.plan["source"]["request"]))[0] | {"key": None}
        except ValueError as error:  # It was valid when the poll began.
            self._give_up(Status.FAILED, error, error=describe(error))
            return
        give_up_at = self.state.timeout_at.timestamp() if self.state.timeout_at else clock.time() + NEVER

        def ask() -> None:
            with db.transaction():
                if self._wait_until(max(give_up_at, clock.time() + SHORTEST_WAIT), stage=Stage.REQUESTED):
                    enqueue(
                        feed.dotted_path, [template], ref=str(Ref(REQUEST_REF, self.state.pk)), context=self.job.context
                    )

        self.shift.retry_until_connected(ask)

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
            if failures.is_shortage(error):
                raise
            self._miss(describe(error), error)
            self.shift.report_error(error)
            return
        if not satisfied:
            self._miss("")
            return
        found = {"stage": Stage.SATISFIED, "result": result, "iteration": self.state.iteration + 1}
        self.shift.retry_until_connected(partial(self._save, next_poll_at=None, errors=0, error="", **found))
        self._call_back()

    def _miss(self, error: str, cause: BaseException | None = None) -> None:
        state = self.state
        counted = {"iteration": state.iteration + 1, "errors": state.errors + 1 if error else 0, "error": error}
        level = logging.WARNING if error else logging.DEBUG
        log.event("poll.missed", "%s missed%s", state, error and f": {error}", level=level)
        if error and state.errors + 1 >= (self.plan["max_errors"] or float("inf")):
            self._give_up(Status.FAILED, cause or PullError(error), result=None, **counted)
        elif state.timeout_at and state.timeout_at <= clock.now():
            self._give_up(Status.TIMED_OUT, result=None, **counted)
        else:
            if cause:
                tracing.note_error(cause)
            self._wait_for_next_poll(stage=Stage.WAITING, result=None, **counted)

    def _wait_for_next_poll(self, **changes: Any) -> None:
        """Wait for the next poll, or for the timeout if that comes first."""
        delays, timeout_at = self.plan["delays"], self.state.timeout_at
        delay = next((delay for until, delay in delays if self.state.iteration < until), delays[-1][1])
        if self.state.stage == Stage.ANSWERED and self.state.result:
            delay = max(delay, retry_after(Response.from_json(self.state.result).headers, clock.now()) or 0)
        next_at = clock.at(clock.time() + delay)
        wake_at = min(next_at, timeout_at or next_at)
        changes["next_poll_at"] = next_at if wake_at == next_at else None
        self.shift.retry_until_connected(partial(self._wait_until, wake_at.timestamp(), **changes))

    def _call_back(self) -> None:
        try:
            self._end_with("then", self.state.as_given(self.state.result), Status.SUCCEEDED, error="")
        except ClaimLost:
            raise
        except USER_ERRORS as error:
            rule = partial(Retry.from_json, self.plan["retry"])
            if not (following := next_try(error, rule, tries=self.job.tries, job=self.job, shift=self.shift)):
                self._give_up(Status.FAILED, error, error=describe(error))
            else:
                tracing.note_error(error)
                log.event(
                    "poll.retrying", "The callback of %s failed", self.state, level=logging.WARNING, exc_info=error
                )
                self.shift.retry_until_connected(
                    partial(
                        self._wait_until,
                        clock.time() + following.wait,
                        self.job.tries + following.uses_a_try,
                        error=describe(error),
                    )
                )
            self.shift.report_error(error)

    def _give_up(self, status: str, cause: BaseException | None = None, /, **changes: Any) -> None:
        try:
            # Past the limit of crashes, it may be `on_failure` itself that kills.
            step = "on_failure" if failures.may_call_failure_hooks(self.job) else ""
            self._end_with(step, self.state, status, **changes)
        except ClaimLost:
            raise
        except USER_ERRORS as error:
            if failures.is_shortage(error):
                raise
            report_failure(self.job.code, error)
            log.event("hook.failed", "on_failure of %s failed", self.state, level=logging.ERROR, exc_info=error)
            self._end_with("", None, status, **changes)
            self.shift.report_error(error)
        report_failure(self.job.code, cause or TimeoutError("The poll's condition was not met before its timeout."))

    def _end_with(self, step: str, argument: Any, status: str, **changes: Any) -> None:
        """End the poll in one transaction with a callback, if it has that one. A cancel that came first wins."""
        changes |= ended_as(status)

        def end() -> None:
            with db.transaction():
                self._save(**changes)
                outcome = members.SUCCEEDED if status == Status.SUCCEEDED else members.FAILED
                queue.finish([self.job], outcome, "It timed out." if status == Status.TIMED_OUT else self.state.error)
                withdraw_requests([self.state.pk])

        def call_back_and_end() -> None:
            with self.state.seen_as_ended(changes):
                self._call(step, argument)
            end()

        if step in self.plan:
            # Raises `ClaimLost` if the poll is cancelled already: no rollback could undo a callback's outside effects.
            self.shift.retry_until_connected(self._save)
            self._guard(lambda: self.shift.run_in_transaction(call_back_and_end))
        else:
            self.shift.retry_until_connected(end)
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
        with db.transaction():
            held = queue.hold(self.job)
            if held and not held.cancelled:
                self.rows.update(**changes)
                vars(self.state).update(changes)
                return
        raise ClaimLost

    def _wait_until(self, moment: float, tries: int = 0, **changes: Any) -> bool:
        with db.transaction():
            if waits := queue.requeue(self.job, due_at=moment, tries=tries):
                self.rows.update(**changes)
            return waits

    def _guard(self, code: Callable[[], T], *, cancellable: bool = False) -> T:
        try:
            return self.shift.run_user_code(self.job, code, self.plan["step_timeout"], cancellable=cancellable)
        except Interrupted as interrupt:
            if interrupt.stop_reason != StopReason.TIMED_OUT:
                raise
            raise TimeoutError(f"It ran past its step_timeout of {self.plan['step_timeout']:g} s.") from interrupt

    def _call(self, step: str, *arguments: Any) -> Any:
        return call(self.code[self.plan[step]["function"]], *arguments, **self.plan[step]["keywords"])


def withdraw_requests(polls: list[int]) -> None:
    QueuedPull.objects.filter(ref__in=[str(Ref(REQUEST_REF, pk)) for pk in polls]).cancel()
