"""Hands kept responses to their feed's present code, and writes how that ended on their pulls' own rows."""

from collections.abc import Sequence
from typing import NamedTuple

from pulling import accounts, echoes
from pulling.errors import PullError
from pulling.feed import Feed
from pulling.models import KeptResponse, Pull
from pulling.queueing import JobTemplate
from pulling.receipt import Receipt
from pulling.response import Response
from pulling.running.attempt import SUCCEEDED, Decision, Outcome, PullAttempt, Result
from pulling.running.batches import BatchCall, BatchProcessor, Member
from pulling.running.handler_call import HandlerCall
from pulling.transport import Fetch
from scheduled_actions.engine import ClaimLost, Shift, bulk, call, clock, db, failures, queue


class Replay(NamedTuple):
    pull: Pull
    fetch: Fetch  # Its attempt has the replay's job, with the pull's payload.

    @property
    def had_succeeded(self) -> bool:
        """A pull's request is kept for a retry only until it has once succeeded."""
        return not self.pull.payload


class CallThatAsksForNothing(BatchCall):
    """For responses whose follow-ups were queued when they were first handled."""

    def pull(self, feed: type[Feed], templates: Sequence[JobTemplate], delay: float) -> list[Receipt]:
        return [Receipt(0, clock.time()) for _ in templates]


class ReplayProcessor(BatchProcessor):
    """Serves replays that are alike in `had_succeeded`. It runs no `observe`, `on_error` or retry rule."""

    log_fields = {"replayed": True}

    def __init__(self, shift: Shift, replays: Sequence[Replay]) -> None:
        super().__init__(shift)
        self._pulls = {replay.fetch.tag.job.id: replay.pull for replay in replays}
        self._had_succeeded = replays[0].had_succeeded

    def end(self, results: Sequence[Result]) -> None:
        """Record replays that succeeded or failed, or raise `ClaimLost`."""
        now, ended = clock.now(), [(self._pulls[result.attempt.job.id], result) for result in results]
        # A response that was kept only because its handler failed has now served its purpose.
        served = {pull.job_id for pull, result in ended if not (result.error or result.attempt.feed.keep_responses)}
        rows = [
            {"id": pull.pk, "replayed_at": now, "error": result.error_text}
            | ({"status": "failed"} if result.error else {"status": "succeeded", "payload": ""})
            | ({"kept_until": None} if pull.job_id in served else {})
            for pull, result in ended
        ]
        with db.transaction():
            if len(queue.finish([result.attempt.job for result in results])) < len(results):
                raise ClaimLost
            bulk.update(Pull, rows)
            if served:
                bulk.delete(KeptResponse.objects.filter(job_id__in=served))

    def _result_of(self, fetch: Fetch, arrived_at: float, handle: bool = True) -> Result:
        attempt: PullAttempt = fetch.tag
        response = fetch.response
        assert response is not None
        response.request = attempt.request
        accounts.act_for(attempt.feed.provider, attempt.access.account)
        echoes.take_in_hand(response)
        success = Result(attempt, SUCCEEDED, arrived_at, response.status)
        return self._fail(fetch, success, attempt.error) if attempt.error else success

    def _new_call(self, fetches: list[Fetch]) -> HandlerCall:
        assert fetches[0].response is not None
        kind = CallThatAsksForNothing if self._had_succeeded else BatchCall
        return kind([fetch.tag for fetch in fetches], fetches[0].response)

    def _call_handler(self, feed: Feed, responses: list[Response]) -> None:
        if feed._takes_batches:
            call(feed.on_responses, responses)
        else:
            call(feed.on_response, *responses)

    def _call_and_record(self, members: list[Member]) -> list[Result]:
        self.end(results := self._call(members))
        return [result._replace(recorded=True) for result in results]

    def _after_error(self, fetch: Fetch, so_far: Result, error: BaseException) -> Result:
        if failures.is_shortage(error):
            return so_far._replace(decision=Decision(Outcome.POSTPONED, failures.AFTER_A_SHORTAGE), error=error)
        if not isinstance(error, PullError):
            self._shift.report_error(error)
        return so_far._replace(decision=Decision(Outcome.FAILED), error=error)
