"""Follows the pulls that a feed's own code asks for while it handles a pull."""

from collections.abc import Sequence
from itertools import groupby

from pulling.feed import Feed
from pulling.queueing import JobTemplate, enqueue, enqueue_as_members
from pulling.receipt import Receipt
from pulling.response import Response
from pulling.running import consumers
from pulling.running.attempt import PullAttempt, Result
from pulling.running.consumers import FollowUp
from scheduled_actions.engine import ClaimedJob, ClaimLost, db, queue


class HandlerCall:
    """One call of `check` and `on_response`, or of `on_error`. While it lasts, `queueing.handler_call` holds it.

    One is made for every response, so it does nothing until the handler asks for a pull.
    """

    asked_for_more = False  # Whether the handler has asked for a pull of its own feed.
    removed_its_account = False
    _job_ids: list[int] | None = None  # Of the follow-ups that consumers are yet to be told of.

    def __init__(self, attempt: PullAttempt, answer: Response | BaseException) -> None:
        self.attempt, self.answer = attempt, answer

    @property
    def jobs(self) -> Sequence[ClaimedJob]:
        """The jobs that end with this call."""
        return self.attempt.jobs

    def pull(self, feed: type[Feed], templates: Sequence[JobTemplate], delay: float) -> list[Receipt]:
        """Queue follow-ups, as the consumers would have them."""
        follow_ups: Sequence[FollowUp] = [FollowUp(feed, template, delay) for template in templates]
        for consumer in consumers.registered:
            follow_ups = consumer.prepare_follow_ups(self, follow_ups)
        self.asked_for_more |= feed is self.attempt.feed and bool(follow_ups)
        if self.attempt.feed.atomic:
            return self._enqueue(feed, follow_ups)
        with db.transaction():
            # An account that was removed meanwhile has taken the claim with it, and must get no further pulls.
            if self.attempt.access.account is None or queue.hold(self.attempt.job):
                receipts = self._enqueue(feed, follow_ups)
                self.finish()
                return receipts
        raise ClaimLost

    def result_from(self, success: Result) -> Result:
        """Return a result with what the handler has done put in."""
        return success._replace(
            asked_for_more=self.asked_for_more, kept=None if self.removed_its_account else success.kept
        )

    def finish(self) -> None:
        """Tell the consumers what was queued. It comes last in its transaction, so that their locks are brief."""
        if job_ids := self._job_ids:
            self._job_ids = None
            for consumer in consumers.registered:
                consumer.record_follow_ups(self, job_ids)

    def _enqueue(self, feed: type[Feed], follow_ups: Sequence[FollowUp]) -> list[Receipt]:
        receipts = []
        for (delay, refs), group in groupby(follow_ups, key=lambda each: (each.delay, each.refs)):
            templates = [each.template for each in group]
            own = None if None in refs else refs[0]  # One copy is a batch's member: if it can be, that of no schedule.
            copies = [
                (enqueue_as_members if ref == own else enqueue)(feed.dotted_path, templates, delay=delay, ref=ref)
                for ref in refs
            ]
            receipts += copies[0]
            if any(refs):
                self._job_ids = self._job_ids or []
                self._job_ids += [receipt.id for copy in copies for receipt in copy]
        return receipts
