"""The queue as people read it."""

from django.db.models import Q

from pulling.models import Failure, QueuedPull
from pulling.queues import ACCOUNT_LANE, LANE, RESPONSE_LANE
from pulling.request import Priority

DUE = (QueuedPull.State.READY, QueuedPull.State.HELD)  # An account's pulls are held until its turn.
UNTRIED = Q(tries=0, failing_since__isnull=True)  # A failure in an outage uses no try.
STATES = {
    "in flight": Q(state=QueuedPull.State.RUNNING),
    "ready": Q(state__in=DUE, lane__in=[LANE, ACCOUNT_LANE]),
    "answered": Q(state=QueuedPull.State.READY, lane=RESPONSE_LANE),
    "retrying": Q(state=QueuedPull.State.WAITING) & ~UNTRIED,
    "delayed": Q(state=QueuedPull.State.WAITING) & UNTRIED,
}


def state_of(pull: QueuedPull) -> str:
    if pull.state == QueuedPull.State.WAITING:
        return "retrying" if pull.tries or pull.failing_since else "delayed"
    if pull.state == QueuedPull.State.RUNNING:
        return "in flight"
    return "answered" if pull.lane == RESPONSE_LANE else "ready"


def failure_of(pull: QueuedPull) -> Failure | None:
    return Failure(pull.error or "", pull.failing_since) if pull.failing_since else None


def order_for(state: str | None) -> tuple[str, ...]:
    """List each queue's ready pulls in the order in which they will be sent, and others newest first."""
    return ("state", "lane", "queue", "priority", "pk") if state == "ready" else ("-pk",)


def priority(text: str) -> int:
    """Read a name such as "high", or a number."""
    return int(Priority.__members__.get(text.strip().upper(), text))
