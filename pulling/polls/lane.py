from typing import Any

from pulling.feed import feeds
from pulling.models import PollState
from pulling.models.poll_state import FEED, LANE, REF, ended_as
from pulling.polls.round import Round, withdraw_requests
from scheduled_actions.engine import lanes
from scheduled_actions.engine.code import AND, load_function
from scheduled_actions.engine.models import Job
from scheduled_actions.engine.queue import Claimed
from scheduled_actions.engine.shift import Shift


class PollLane(lanes.SerialLane):
    name = LANE
    reserved = 1
    patience = 0.05

    def resolve(self, job: Claimed) -> dict[str, Any]:
        return {
            path.removeprefix(FEED): feeds.get(path.removeprefix(FEED))
            if path.startswith(FEED)
            else load_function(path)
            for path in job.code.split(AND)
        }

    def run(self, shift: Shift, job: Claimed, code: dict[str, Any]) -> None:
        Round(shift, job, code).run()

    def discarded(self, jobs: list[Job], reason: str) -> None:
        ids = [int(str(job.ref).removeprefix(REF)) for job in jobs]
        error = {"error": lanes.HOPELESS_ERROR} if reason == lanes.FAILED else {}
        PollState.objects.filter(pk__in=ids).update(**ended_as(reason) | error)
        withdraw_requests(ids)
