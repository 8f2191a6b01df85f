from collections.abc import Callable, Iterator
from typing import Any

from pulling.accounts import NEEDS_ACCOUNTS
from pulling.feed import feeds
from pulling.models import PollState
from pulling.models.poll_state import FEED, LANE, ended_as
from pulling.polls.run import PollRun, withdraw_requests
from scheduled_actions.engine import ClaimedJob, Job, Ref, Shift, code_paths, lanes


class PollLane(lanes.SerialLane):
    name = LANE
    reserved = 1
    scale_up_after = 0.05

    def resolve(self, job: ClaimedJob) -> dict[str, Any]:
        return {name: load(name) for name, load in code_needed(job.code)}

    def run(self, shift: Shift, job: ClaimedJob, code: dict[str, Any]) -> None:
        PollRun(shift, job, code).run()

    def discarded(self, jobs: list[Job], reason: str) -> None:
        ids = [Ref.parse(job.ref).id for job in jobs]
        error = {"error": lanes.TOO_MANY_CRASHES} if reason == lanes.FAILED else {}
        PollState.objects.filter(pk__in=ids).update(**ended_as(reason) | error)
        withdraw_requests(ids)


def code_needed(code: str) -> Iterator[tuple[str, Callable[[str], Any]]]:
    """Yield each dotted path in the `code` of a poll's job, with a function that loads it or raises `CodeMissing`."""
    for path in code.split(code_paths.AND):
        if path != NEEDS_ACCOUNTS:
            yield path.removeprefix(FEED), feeds.get if path.startswith(FEED) else code_paths.load_function
