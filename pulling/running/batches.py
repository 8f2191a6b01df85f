"""Runs `on_responses`: many responses of one feed and account, in one call and one transaction."""

from collections.abc import Callable, Iterator, Sequence
from contextvars import copy_context
from functools import partial
from typing import Any, ClassVar, NamedTuple, Protocol, TypeVar

from pulling import accounts, echoes
from pulling.feed import Feed
from pulling.provider import Provider
from pulling.queueing import handler_call
from pulling.response import Response
from pulling.running import record, spans
from pulling.running.attempt import Outcome, PullAttempt, Result
from pulling.running.handler_call import HandlerCall
from pulling.running.process import CLAIM_LOST, ResponseProcessor
from pulling.transport import Fetch
from scheduled_actions.batches import joining
from scheduled_actions.engine import (
    ClaimedJob,
    ClaimLost,
    Interrupted,
    Shift,
    call,
    db,
    failures,
    in_own_context,
    job_scope,
    queue,
    tracing,
)

T = TypeVar("T")


class Guard(Protocol):
    """Runs the site's code under a deadline, and has a crash or a timeout count against `job`."""

    def __call__(self, job: ClaimedJob, code: Callable[[], T], timeout: float | None) -> T: ...


def unguarded(job: ClaimedJob, code: Callable[[], T], timeout: float | None) -> T:
    return code()


class Member(NamedTuple):
    """A response that has passed the feed's `check`, and its result if the handler succeeds."""

    fetch: Fetch
    success: Result


def batch_key(attempt: PullAttempt) -> tuple[object, ...] | None:
    """Return what is equal for the pulls that may share a call, or None for one that must be handled alone.

    A follow-up inherits the account of the call, so accounts are never mixed. When a batch kills its worker or runs
    past its deadline, nobody knows which pull is at fault; so each is then handled alone, and can be blamed.
    """
    return None if attempt.job.stop_reason else (attempt.feed, attempt.access.account)


class BatchCall(HandlerCall):
    """Nothing says which of several responses a follow-up is for, so it belongs to no schedule."""

    def __init__(self, attempts: Sequence[PullAttempt], first_response: Response) -> None:
        first, self._attempts = attempts[0], attempts
        if len(attempts) > 1:
            first = first._replace(job=first.job._replace(ref=None), twins=())
        super().__init__(first, first_response)

    @property
    def jobs(self) -> Sequence[ClaimedJob]:
        return [job for attempt in self._attempts for job in attempt.jobs]


class BatchProcessor(ResponseProcessor):
    log_fields: ClassVar[dict[str, Any]] = {}

    def __init__(self, shift: Shift) -> None:
        super().__init__(shift)
        self._spans: dict[int, Any] = {}  # Of the pulls in hand, by job, if spans are made.

    def process_batch(self, arrivals: Sequence[tuple[Fetch, float]], guard: Guard) -> Iterator[list[Result]]:
        """Take fetches of one `batch_key`, each with its time of arrival. Yield results as they become final."""
        members, feed = [], arrivals[0][0].tag.feed
        runs_own_code = feed.check is not Feed.check or (feed.provider or Provider).observe is not Provider.observe
        for fetch, arrived_at in arrivals:
            if span := spans.start(fetch, arrived_at, self._shift.lane.name):
                self._spans[fetch.tag.job.id] = span
            screen = partial(self._screened, fetch, arrived_at)
            if runs_own_code or not (fetch.response and 200 <= fetch.response.status < 300):
                result = self._run([fetch], guard, screen)
            else:
                result = copy_context().run(screen)
            if _is_to_be_handled(result):
                members.append(Member(fetch, result))
            else:
                yield self._logged([result])
        if members:
            yield from self._handle_or_split(members, guard)

    def process_alone(self, fetch: Fetch, arrived_at: float) -> Result:
        """Process one fetch of any feed, under the caller's deadline."""
        if not (fetch.tag.feed._takes_batches and fetch.tag.is_for_the_feed):
            return self.process(fetch, arrived_at)
        [[result]] = self.process_batch([(fetch, arrived_at)], unguarded)
        return result

    def _screened(self, fetch: Fetch, arrived_at: float) -> Result:
        """Do all that comes before the handler. A split batch does not do it again."""
        self._accepted, attempt = False, fetch.tag
        try:
            result = self._result_of(fetch, arrived_at, handle=False)
            needs_a_check = attempt.feed.check is not Feed.check and _is_to_be_handled(result)
            return self._checked(fetch, result) if needs_a_check else result
        except ClaimLost:
            return Result(attempt, CLAIM_LOST, arrived_at)

    def _checked(self, fetch: Fetch, success: Result) -> Result:
        self.transaction.close()
        token = handler_call.set(this_call := self._new_call([fetch]))
        try:
            call(success.attempt.feed().check, fetch.response)
            if this_call.asked_for_more:
                with db.transaction():
                    this_call.finish()
        except (ClaimLost, Interrupted):
            raise
        except self._shift.recorded_errors as raised:
            return self._fail(fetch, success, raised)
        finally:
            handler_call.reset(token)
        return success

    def _handle_or_split(self, members: list[Member], guard: Guard) -> Iterator[list[Result]]:
        fetches = [member.fetch for member in members]
        outcome = self._run(fetches, guard, partial(self._results_or_error, members))
        if not isinstance(outcome, BaseException):
            yield self._logged(outcome)
        elif len(members) > 1 and not failures.is_shortage(outcome):
            yield from self._handle_or_split(members[: len(members) // 2], guard)
            yield from self._handle_or_split(members[len(members) // 2 :], guard)
        else:
            for member in members:
                yield self._logged([self._run([member.fetch], guard, partial(self._failed, member, outcome))])

    def _results_or_error(self, members: list[Member]) -> list[Result] | BaseException:
        _take_in_hand(members)
        try:
            if members[0].success.attempt.feed.atomic:
                return self._shift.run_in_transaction(partial(self._call_and_record, members), self.transaction)
            self.transaction.close()
            return self._call(members)
        except Interrupted:
            raise
        except ClaimLost as lost:
            return lost
        except self._shift.recorded_errors as raised:
            return raised

    def _call(self, members: list[Member]) -> list[Result]:
        responses: list[Any] = [member.fetch.response for member in members]
        for response in responses:
            response._rewind()
        token = handler_call.set(this_call := self._new_call([member.fetch for member in members]))
        try:
            self._call_handler(members[0].success.attempt.feed(), responses)
        finally:
            handler_call.reset(token)
        this_call.finish()
        if this_call.asked_for_more or this_call.removed_its_account:
            return [this_call.result_from(member.success) for member in members]
        return [member.success for member in members]

    def _call_handler(self, feed: Feed, responses: list[Response]) -> None:
        call(feed.on_responses, responses)

    def _new_call(self, fetches: list[Fetch]) -> HandlerCall:
        assert fetches[0].response is not None
        return BatchCall([fetch.tag for fetch in fetches], fetches[0].response)

    def _call_and_record(self, members: list[Member]) -> list[Result]:
        results = self._call(members)
        if self.transaction.ends_unused():
            return results
        has_consumers = any(result.attempt.consumers for result in results)
        record.end(results, commit=not has_consumers and self.transaction.commit_by_last_statement())
        return [result._replace(recorded=True) for result in results]

    def _failed(self, member: Member, error: BaseException) -> Result:
        lost = member.success._replace(decision=CLAIM_LOST, response=None, kept=None)
        if isinstance(error, ClaimLost):
            return lost
        _take_in_hand([member])
        self._accepted = True
        try:
            return self._fail(member.fetch, member.success, error)
        except ClaimLost:
            return lost

    def _run(self, fetches: list[Fetch], guard: Guard, code: Callable[[], T]) -> T:
        """Run code on behalf of these fetches. Several have no one log context, and none of them is to blame."""
        attempt: PullAttempt = fetches[0].tag
        job = attempt.job if len(fetches) == 1 else queue.NO_JOB._replace(code=attempt.job.code, context="")
        shared = None
        if len(fetches) > 1 and self._spans:
            shared = tracing.start_shared(
                job, self._shift.lane.name, [self._spans[each.tag.job.id] for each in fetches]
            )
        with self._scope(job, attempt, shared):
            outcome = guard(job, partial(in_own_context, code), attempt.feed.seconds_for_handler())
            if shared:
                if isinstance(outcome, BaseException):
                    tracing.note_error(outcome, attempt.hide_url)
                shared.end()
        return outcome

    def _logged(self, results: list[Result]) -> list[Result]:
        for result in results:
            with self._scope(result.attempt.job, result.attempt):
                self._log.write(result)
            if span := self._spans.pop(result.attempt.job.id, None):
                span.end()
        return results

    def _scope(self, job: ClaimedJob, attempt: PullAttempt, span: Any = None) -> Any:
        span = span or self._spans.get(job.id)
        return job_scope(job, span, feed=attempt.feed.dotted_path, account=attempt.access.account, **self.log_fields)


def _is_to_be_handled(result: Result) -> bool:
    return result.decision.outcome is Outcome.SUCCEEDED and result.http_status != 304


def _take_in_hand(members: list[Member]) -> None:
    attempt = members[0].success.attempt
    accounts.act_for(attempt.feed.provider, attempt.access.account)
    joining.act_for(*{job.batch for member in members for job in member.success.attempt.jobs})
    echoes.take_all_in_hand([response for member in members if (response := member.fetch.response)])
