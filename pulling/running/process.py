"""Turns what came from the network into a result, and runs the feed's own code on the way."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from logging_json import Logger
from pulling import accounts, echoes
from pulling.allowances import Report
from pulling.errors import BadStatus, PullError
from pulling.feed import Feed
from pulling.models import AccountState, ProviderState
from pulling.provider import Provider
from pulling.queueing import handler_call
from pulling.response import Response, StreamedResponse
from pulling.running import feedback, kept_responses, record, spans
from pulling.running.account_locks import AccountsLocked
from pulling.running.attempt import SUCCEEDED, Decision, Outcome, PullAttempt, Result
from pulling.running.decide import decide, is_from_provider, needs_new_credentials
from pulling.running.handler_call import HandlerCall
from pulling.running.handler_transaction import HandlerTransaction
from pulling.running.logs import PullLog
from pulling.transport import Fetch
from scheduled_actions.batches import joining
from scheduled_actions.engine import (
    HOOK_TRIES,
    ClaimLost,
    Interrupted,
    Shift,
    call,
    clock,
    failures,
    in_own_context,
    job_scope,
    queue,
    report_failure,
    tracing,
)

log = Logger("pulling")
UNAUTHORIZED, CLAIM_LOST = Decision(Outcome.UNAUTHORIZED), Decision(Outcome.CLAIM_LOST)


class ResponseProcessor:
    """Serves one thread.

    A pull whose handler used the database is recorded here, in the handler's transaction, so that both commit or
    neither does. The results of all other pulls are left for the caller to record by the batch.
    """

    def __init__(self, shift: Shift) -> None:
        self.transaction = HandlerTransaction()
        self._shift = shift
        self._log = PullLog()
        self._accepted = False  # Whether the response in hand has passed the feed's `check`.

    def process(self, fetch: Fetch, arrived_at: float, code_ended: Callable[[], None] | None = None) -> Result:
        """`code_ended` is called before the result is logged, which may wait for a slow reader of the log."""
        attempt: PullAttempt = fetch.tag
        span = spans.start(fetch, arrived_at, self._shift.lane.name)
        with self._scope_of(attempt, span):
            self._accepted = False
            try:
                result = in_own_context(self._result_of, fetch, arrived_at)
            except ClaimLost:
                result = Result(attempt, CLAIM_LOST, arrived_at)
            if code_ended:
                code_ended()
            self._log.write(result)
        if span:
            span.end()
        return result

    @staticmethod
    def _scope_of(attempt: PullAttempt, span: Any) -> Any:
        return job_scope(attempt.job, span, feed=attempt.feed.dotted_path, account=attempt.access.account)

    def _result_of(self, fetch: Fetch, arrived_at: float, handle: bool = True) -> Result:
        """Without `handle`, a 2xx response that the provider's `observe` accepts is a success, as yet unhandled."""
        attempt: PullAttempt = fetch.tag
        feed = attempt.feed
        accounts.act_for(feed.provider, attempt.access.account)
        if attempt.job.batch or attempt.twins:
            joining.act_for(*[job.batch for job in attempt.jobs])
        if error := attempt.error or fetch.error:
            return self._fail(fetch, Result(attempt, SUCCEEDED, arrived_at), error)
        response: Any = fetch.response
        response.request, status = attempt.request, response.status
        echoes.take_in_hand(response)
        wanted = response if attempt.consumers else None
        size = len(response.content if fetch.file is None else fetch.file)
        success = Result(attempt, SUCCEEDED, arrived_at, status, size, response.elapsed, wanted)
        provider = feed.provider or Provider
        if provider.observe is not Provider.observe or response.headers.may_name("limit"):
            reports, error = self._observe(provider, fetch, arrived_at)
            success = success._replace(reports=reports if is_from_provider(fetch) else ())
            if error:
                return self._fail(fetch, success, error)
        if not 200 <= status < 300:
            if status == 304 and attempt.conditions and attempt.conditions.headers_for(response.url):
                return success
            return self._fail(fetch, success, BadStatus(response))
        if success.reports and any(report.remaining < attempt.request.cost for report in success.reports):
            self._store_reports(success)
        if feed.keep_responses:
            success = success._replace(kept=kept_responses.to_keep(fetch))
        if not handle:
            return success
        try:
            if feed.atomic:
                work = partial(self._handle_and_record, success, response)
                return self._shift.run_in_transaction(work, self.transaction)
            self.transaction.close()
            return self._handle(success, response)
        except (ClaimLost, Interrupted):
            raise
        except self._shift.recorded_errors as raised:
            return self._fail(fetch, success, raised)

    def _observe(
        self, provider: type[Provider], fetch: Fetch, arrived_at: float
    ) -> tuple[Sequence[Report], BaseException | None]:
        """Return what the provider's `observe` has found to be left, and what it raised."""
        access, response, observer = fetch.tag.access, fetch.response, None
        try:
            if provider.observe is not Provider.observe:
                self.transaction.close()  # What it writes is no part of the handler's transaction.
            observer = provider._acting_for(access.account, access.base_url)
            observer._answered_at = clock.at(clock.from_monotonic(arrived_at))
            call(observer.observe, response.with_its_start() if isinstance(response, StreamedResponse) else response)
        except (ClaimLost, Interrupted):
            raise
        except self._shift.recorded_errors as raised:
            return observer._reports if observer else (), raised
        return observer._reports, None

    def _store_reports(self, success: Result) -> None:
        """Store a spent allowance before the handler runs, since any worker may claim a pull that it commits."""
        self.transaction.close()
        with suppress(AccountsLocked):  # The reports are stored again when the result is recorded.
            self._shift.retry_until_connected(partial(feedback.record, [success], (), wait=False))

    def _were_replaced(self, attempt: PullAttempt) -> bool:
        """Say whether other credentials have taken the place of those that a request was sent with."""
        access = attempt.access
        rows: Any = ProviderState.objects.filter(name=attempt.job.queue)
        if access.account is not None:
            rows = AccountState.objects.filter(pk=access.account_id or 0)
        same = rows.filter(credentials_version=access.credentials and access.credentials.version)
        return not self._shift.retry_until_connected(same.exists)

    def _handle(self, success: Result, response: Response) -> Result:
        attempt = success.attempt
        token = handler_call.set(this_call := HandlerCall(attempt, response))
        try:
            feed, response._file = attempt.feed(), None  # As `_rewind` does: this may be a second run.
            if attempt.feed.check is not Feed.check:
                call(feed.check, response)
                response._rewind()
            self._accepted = True
            if attempt.is_for_the_feed:
                call(feed.on_response, response)
        finally:
            handler_call.reset(token)
        this_call.finish()
        return this_call.result_from(success) if this_call.asked_for_more or success.kept else success

    def _handle_and_record(self, success: Result, response: Response) -> Result:
        success = self._handle(success, response)
        if self.transaction.ends_unused():
            return success
        record.end([success], commit=not success.attempt.consumers and self.transaction.commit_by_last_statement())
        return success._replace(recorded=True)

    def _fail(self, fetch: Fetch, so_far: Result, error: BaseException) -> Result:
        """Return the result with the error, and the decision that follows from it, put in."""
        self.transaction.close()
        if fetch.response and not isinstance(error, BadStatus):  # The error's text may quote the response.
            echoes.echoed(fetch.response).keep_masked()
        result = self._after_error(fetch, so_far, error)
        attempt = result.attempt
        if result.decision.outcome is Outcome.FAILED and not any(each.expects(result) for each in attempt.consumers):
            report_failure(attempt.job.code, error, attempt.hide_url)
        else:
            tracing.note_error(error, attempt.hide_url)
        return result

    def _after_error(self, fetch: Fetch, so_far: Result, error: BaseException) -> Result:
        attempt = so_far.attempt
        if not self._accepted and needs_new_credentials(fetch, error, partial(self._were_replaced, attempt)):
            return so_far._replace(decision=UNAUTHORIZED, response=None, kept=None)
        decision = decide(fetch, error, accepted=self._accepted, reports=so_far.reports)
        to_store = fetch.response if decision.outcome is Outcome.POSTPONED else None
        result = so_far._replace(decision=decision, error=error, response=to_store, redirected=fetch.redirected)
        if decision.outcome is not Outcome.FAILED:
            return result._replace(kept=None)
        # A `PullError` from `check` or `observe` says that the response is at fault, and not the code.
        if not result.kept and (self._accepted or attempt.feed.keep_responses or not isinstance(error, PullError)):
            result = result._replace(kept=kept_responses.to_keep(fetch))
        if not isinstance(error, PullError):
            self._shift.report_error(error)
        has_hook = attempt.feed.on_error is not Feed.on_error and attempt.is_for_the_feed
        if has_hook and failures.may_call_failure_hooks(attempt.job):
            return self._call_on_error(result, error)
        return result

    def _call_on_error(self, result: Result, failure: BaseException) -> Result:
        """Return the result, which says whether the failure was recorded in the same transaction."""
        attempt = result.attempt

        def call_hook() -> Result:
            token = handler_call.set(this_call := HandlerCall(attempt, failure))
            try:
                call(attempt.feed().on_error, attempt.request, failure)
            finally:
                handler_call.reset(token)
            this_call.finish()
            return result._replace(kept=None) if this_call.removed_its_account else result

        def call_and_record() -> Result:
            if not queue.still_held([attempt.job]):
                raise ClaimLost
            record.end([ended := call_hook()])
            return ended._replace(recorded=True)

        try:
            if attempt.feed.atomic:
                return self._shift.run_in_transaction(call_and_record, most=HOOK_TRIES)
            return self._shift.repeat_after_shortage(call_hook)
        except (ClaimLost, Interrupted):
            raise
        except self._shift.recorded_errors as error:
            name, text = attempt.feed.dotted_path, attempt.describe(error)
            report_failure(attempt.job.code, error, attempt.hide_url)
            log.event("hook.failed", "on_error of %s failed: %s", name, text, level=logging.ERROR)
            self._shift.report_error(error)
            return result
