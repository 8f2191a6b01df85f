"""Hands the end of a poll's request back to the poll."""

from pulling.models import PollState
from pulling.models.poll_state import REF
from pulling.response import Response
from pulling.running.flight import POLL_REF
from scheduled_actions.engine import clock, queue
from scheduled_actions.engine.models import Job


def deliver(ref: str | None, response: Response | None, error: str) -> None:
    """Store the answer, in the transaction that ends its pull, and wake the poll to judge it."""
    pk = int(str(ref).removeprefix(POLL_REF))
    # If the job is not waiting, the poll is timing out or being cancelled, and wants no answer.
    if jobs := list(Job.objects.filter(ref=f"{REF}{pk}", state=Job.State.WAITING).locked()):
        asking = PollState.objects.filter(pk=pk, stage=PollState.Stage.REQUESTED)
        if asking.update(stage=PollState.Stage.ANSWERED, result=response and response.to_json(), error=error):
            queue.make_ready(jobs, due_at=clock.now())
