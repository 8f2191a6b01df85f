"""Handles a *group*: pages of one sync, of any runs and accounts, that are at hand together and share a transaction.

It is only a shortcut. Whatever goes wrong undoes the whole group, and each of its pages is then handled alone.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, NoReturn

from pulling.running import record, spans
from pulling.running.attempt import PullAttempt, Result
from pulling.running.batches import Guard
from pulling.running.costs import FeedCost
from pulling.running.process import ResponseProcessor
from pulling.transport import Fetch
from scheduled_actions.engine import Interrupted, db, in_own_context, job_scope, queue

LARGEST = 64
SECONDS = 0.5  # That a group may be expected to take.
LOCK_WAIT = 0.2  # One account's locked row must not hold up the pages of the others.


class _Member(NamedTuple):
    fetch: Fetch
    arrived_at: float
    span: Any  # It is left unended, and so is never sent, if the group is undone.


class _BrokenUp(Exception):
    pass


def group_key(fetch: Fetch) -> tuple[object, ...] | None:
    """Return what is equal for the fetches that may form a group, or None for one that must be handled alone."""
    attempt: PullAttempt = fetch.tag
    is_sound = fetch.response and 200 <= fetch.response.status < 300 and not (fetch.error or attempt.job.stop_reason)
    return (attempt.feed, fetch.priority) if is_sound else None


def largest_group(attempt: PullAttempt, cost: FeedCost) -> int:
    seconds = min(SECONDS, (attempt.feed.seconds_for_handler() or SECONDS * 10) / 10)
    return min(int(seconds / cost.seconds), LARGEST) if cost.seconds else 1


class GroupProcessor(ResponseProcessor):
    def process_group(self, arrivals: Sequence[tuple[Fetch, float]], guard: Guard) -> list[Result]:
        """Take fetches of one `group_key`, each with its time of arrival. Return all their results, or none."""
        feed, lane = arrivals[0][0].tag.feed, self._shift.lane.name
        members = [_Member(fetch, arrived_at, spans.start(fetch, arrived_at, lane)) for fetch, arrived_at in arrivals]
        with job_scope(no_job := queue.NO_JOB._replace(code=feed.dotted_path, context=""), feed=feed.dotted_path):
            results = guard(no_job, partial(in_own_context, self._all_or_none, members), feed.seconds_for_handler())
        for result, member in zip(results, members, strict=False):
            with self._scope_of(result.attempt, member.span):
                self._log.write(result)
            if member.span:
                member.span.end()
        return results

    def _all_or_none(self, members: list[_Member]) -> list[Result]:
        try:
            return self._shift.run_in_transaction(partial(self._handle_and_record_all, members))
        except Interrupted:
            raise
        except self._shift.recorded_errors:
            return []

    def _handle_and_record_all(self, members: list[_Member]) -> list[Result]:
        attempts, results = [member.fetch.tag for member in members], []
        try:
            with db.backend().waiting_for_locks(LOCK_WAIT):
                with attempts[0].feed._as_a_group([attempt.job.ref for attempt in attempts]):
                    for fetch, arrived_at, span in members:
                        with self._scope_of(fetch.tag, span):
                            results.append(in_own_context(self._handle_one, fetch, arrived_at))
                record.end(results)
        except Exception as error:  # After a shortage it would be tried again, and wait for the same lock.
            raise _BrokenUp from error
        return [result._replace(recorded=True) for result in results]

    def _handle_one(self, fetch: Fetch, arrived_at: float) -> Result:
        assert fetch.response
        return self._handle(self._result_of(fetch, arrived_at, handle=False), fetch.response)

    def _store_reports(self, success: Result) -> NoReturn:
        raise _BrokenUp  # That takes a commit of its own.

    def _fail(self, fetch: Fetch, so_far: Result, error: BaseException) -> NoReturn:
        raise error
