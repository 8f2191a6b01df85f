from contextlib import suppress
from importlib import import_module
from typing import cast

from pulling.provider import Provider, providers
from pulling.queueing import LANE
from pulling.running.settling import record_discarded
from scheduled_actions.conf import conf
from scheduled_actions.engine import lanes
from scheduled_actions.engine.models import Job
from scheduled_actions.engine.shift import Shift


class PullLane(lanes.Lane):
    name = LANE
    reserved = 1
    steady = True
    patience = 0.1

    def most_shifts(self) -> int:
        return conf().PULL_WORKERS

    def serve(self, shift: Shift) -> None:
        if shift.offline:
            from pulling.running import offline

            offline.serve(shift)
        else:
            from pulling.running.traffic import Traffic, WorkerShift

            Traffic(cast(WorkerShift, shift)).serve()

    def discarded(self, jobs: list[Job], reason: str) -> None:
        record_discarded(jobs, reason)


def load_code() -> None:
    """Import what a shift needs, so that the workers share it and a first pull does not wait for it."""
    import_module("pulling.running.traffic")
    for provider in {Provider}.union(providers.defined.values()):
        with suppress(Exception):  # Its pulls will fail with that cause.
            provider.client_class()
