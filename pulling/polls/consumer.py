"""Hands the end of a poll's request back to the poll."""

from collections.abc import Sequence

from pulling.echoes import response_to_json
from pulling.feed import Feed
from pulling.models import PollState
from pulling.models.poll_state import REF, REQUEST_REF
from pulling.response import Response
from pulling.running.attempt import Result
from pulling.running.consumers import ResponseConsumer
from scheduled_actions.engine import Job, Ref, bulk, clock, queue


class PollConsumer(ResponseConsumer):
    replaces_handlers = True
    max_bytes = 5_000_000  # The response is stored in the poll's row, for its condition and its callback.

    def wants(self, feed: type[Feed] | None, ref: str | None) -> bool:
        return ref is not None and Ref.kind_of(ref) == REQUEST_REF

    def expects(self, failure: Result) -> bool:
        return True  # It is a miss.

    def record(self, results: Sequence[Result]) -> None:
        _deliver({Ref.parse(each.attempt.job.ref).id: (each.response, each.error_text) for each in results})

    def discarded(self, jobs: Sequence[Job], status: str) -> None:
        _deliver({Ref.parse(job.ref).id: (None, f"The request was {status}.") for job in jobs})


def _deliver(answers: dict[int, tuple[Response | None, str]]) -> None:
    """Store each poll's response or error, and wake the polls to judge them."""
    # If a job is not waiting, its poll is timing out or being cancelled, and wants no answer.
    waiting = Job.objects.by_key().filter(ref__in=[str(Ref(REF, pk)) for pk in answers], plain_state=Job.State.WAITING)
    jobs = {Ref.parse(job.ref).id: job for job in waiting.order_by("pk").locked()}
    asking = list(PollState.objects.filter(pk__in=jobs, stage=PollState.Stage.REQUESTED).values_list("pk", flat=True))
    rows = [
        {"id": pk, "stage": PollState.Stage.ANSWERED, "result": response and response_to_json(response), "error": error}
        for pk, (response, error) in answers.items()
        if pk in asking
    ]
    bulk.update(PollState, rows)
    queue.make_ready([jobs[pk] for pk in asking], due_at=clock.now())
