"""The one way for other code to get at a pull's response, or at what its handler asks for: a `ResponseConsumer`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from pulling.feed import Feed
from pulling.queueing import JobTemplate
from pulling.running.attempt import PullAttempt, Result
from scheduled_actions.engine import Job

if TYPE_CHECKING:
    from pulling.running.handler_call import HandlerCall


class FollowUp(NamedTuple):
    """A pull that a handler asks for, of any feed."""

    feed: type[Feed]
    template: JobTemplate
    delay: float
    is_slowed: bool = False  # The delay is ours: the handler asked for none.
    refs: tuple[str | None, ...] = (None,)  # It is queued once for each.

    def continues(self, attempt: PullAttempt) -> bool:
        """Say whether it was asked of the attempt's own feed with no delay, as a next page is."""
        return self.feed is attempt.feed and (self.is_slowed or not self.delay)


class ResponseConsumer:
    """Stores something of the responses that it wants. It runs no user code, and is given pulls by the batch."""

    replaces_handlers = False  # The feed's `check` still runs, but not its handlers or its retry rule.
    max_bytes: int | None = None  # A limit on the body, where that is lower than the feed's.

    def wants(self, feed: type[Feed] | None, ref: str | None) -> bool:
        """Say whether it wants the response to a pull of this feed, made for the row that `ref` names.

        It is asked for every pull, so it makes no query. `feed` is None if a pull was discarded after its code went.
        """
        return False

    def prepare(self, attempts: Sequence[PullAttempt]) -> Sequence[PullAttempt]:
        """Return these attempts, in order, as they are to be sent. It may read the database."""
        return attempts

    def expects(self, failure: Result) -> bool:
        """Say whether the work that asked for a pull goes on after this failure, so that it is not reported."""
        return False

    def record(self, results: Sequence[Result]) -> None:
        """Take pulls that succeeded or failed for good, in the transaction that ends them."""

    def prepare_follow_ups(self, call: "HandlerCall", follow_ups: Sequence[FollowUp]) -> Sequence[FollowUp]:
        """Return these, in order, as they are to be queued. It is asked whether or not it `wants` the response."""
        return follow_ups

    def record_follow_ups(self, call: "HandlerCall", job_ids: Sequence[int]) -> None:
        """Take the follow-ups that were given a ref, at the end of the transaction that queued them."""

    def discarded(self, jobs: Sequence[Job], status: str) -> None:
        """Take pulls that ended unsent, as by being cancelled, in the transaction that ends them."""


registered: list[ResponseConsumer] = []


def wanting(feed: type[Feed] | None, ref: str | None) -> tuple[ResponseConsumer, ...]:
    return tuple([consumer for consumer in registered if consumer.wants(feed, ref)])
