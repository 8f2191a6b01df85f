"""The lanes of pulls that are yet to be sent."""

import gc
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property

from pulling import turns
from pulling.provider import Provider, providers
from pulling.queues import ACCOUNT_LANE, LANE, account_in
from pulling.running import record
from pulling.running.runtime import Runtime
from pulling.running.worker import PullWorker
from scheduled_actions.conf import conf
from scheduled_actions.engine import Job, Shift, lanes


class PullLane(lanes.Lane):
    name = LANE
    reserved = 1
    slow_to_stop = True
    scale_up_after = 0.1

    def __init__(self, serve_in_a_test: Callable[[Shift], None]) -> None:
        self._serve_in_a_test = serve_in_a_test

    def most_shifts(self) -> int:
        return conf().PULL_WORKERS

    def serve(self, shift: Shift) -> None:
        (self._serve_in_a_test if shift.offline else self._worker.serve)(shift)

    def discarded(self, jobs: list[Job], reason: str) -> None:
        record.end_unsent(jobs, reason)

    @cached_property
    def _worker(self) -> PullWorker:
        """One for the life of the process, so that connections and credentials outlast a shift."""
        # With Python's threshold of 700, the collector would go over each pull in flight several times.
        gc.set_threshold(20_000)
        return PullWorker(Runtime())


class AccountLane(lanes.Lane):
    """Has no shifts of its own. The pull lane's workers claim from it, as its accounts have their turns."""

    name = ACCOUNT_LANE

    def queues(self) -> Sequence[str]:
        return ()

    def admit(self, jobs: list[Job]) -> list[Job]:
        turns.hold(jobs)
        return []

    def accounts_of(self, jobs: list[Job]) -> dict[int, str | None]:
        return {job.pk: account_in(job.queue) for job in jobs}

    def discarded(self, jobs: list[Job], reason: str) -> None:
        record.end_unsent(jobs, reason)


def import_clients() -> None:
    """Import the providers' HTTP clients, so that the workers share them and a first pull does not wait for that."""
    for provider in {Provider}.union(providers.defined.values()):
        with suppress(Exception):  # Its pulls will fail with that cause.
            provider.client_class()
