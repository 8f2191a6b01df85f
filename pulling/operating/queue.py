"""The queue as people read it."""

from django.db.models import Q

from pulling.models import QueuedPull

STATES = {
    "in flight": Q(state=QueuedPull.State.RUNNING),
    "ready": Q(state=QueuedPull.State.READY),
    "retrying": Q(state=QueuedPull.State.WAITING, tries__gt=0),
    "delayed": Q(state=QueuedPull.State.WAITING, tries=0),
}


def state_of(pull: QueuedPull) -> str:
    if pull.state == QueuedPull.State.WAITING:
        return "retrying" if pull.tries else "delayed"
    return "in flight" if pull.state == QueuedPull.State.RUNNING else "ready"


def order_for(state: str | None) -> tuple[str, ...]:
    """List ready pulls in the order in which they will be sent, and others newest first."""
    return ("queue", "priority", "pk") if state == "ready" else ("-pk",)
