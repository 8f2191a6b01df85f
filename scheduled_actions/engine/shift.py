"""A shift: one stretch of serving one lane. This is all that a lane sees of the process it runs in."""

import inspect
import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import Any, TypeVar

from asgiref.sync import async_to_sync
from django.db.transaction import atomic

from logging_json import Logger
from scheduled_actions.conf import conf
from scheduled_actions.engine import claiming, db, interrupts, queue
from scheduled_actions.engine.errors import USER_ERRORS, CodeMissing
from scheduled_actions.engine.lanes import Lane
from scheduled_actions.engine.models import MissingCode
from scheduled_actions.engine.queue import Claimed

T = TypeVar("T")
log = Logger(__name__)
TRANSACTION_TRIES = 10


class Shift:
    """Implemented twice: by a cluster's worker, and by `drain` in a test."""

    offline = False  # True under `drain`: one thread, one connection, and no network.

    def __init__(self, lane: Lane, cluster: int, token: int) -> None:
        self.lane, self.cluster, self.token = lane, cluster, token

    @property
    def active(self) -> bool:
        """Say whether to claim more work."""
        raise NotImplementedError

    def rest(self) -> bool:
        """Wait until there may be work. Return False when the shift should end instead."""
        raise NotImplementedError

    def persist(self, work: Callable[[], T]) -> T:
        """Do the engine's own database work, again and again while the database is away."""
        raise NotImplementedError

    def guard(self, job: Claimed, code: Callable[[], T], timeout: float | None, *, cancellable: bool = False) -> T:
        """Run user code so that it can be stopped: it raises `Interrupted` past its timeout, or when cancelled."""
        raise NotImplementedError

    def was_stopped(self, job: Claimed) -> bool:
        """Say whether the code under `guard` has been asked to stop."""
        raise NotImplementedError

    def worked(self) -> None:
        """Note that the lane has got something done."""

    def was_brisk(self) -> None:
        """Note a job that hardly waited for anything. More shifts of such jobs help only where there are idle cores."""

    def look_again_at(self, moment: float) -> None:
        """Tell `advance` that ready jobs are held back until then. A cluster keeps looking by itself."""

    def report(self, error: BaseException) -> None:
        """Take note of an error in user code, once it has been recorded. `drain` raises it."""

    def count(self, *, succeeded: int = 0, failed: int = 0, waited: float = 0) -> None:
        """Add finished jobs, and the seconds that they waited to start, to the charts."""

    def claim(self, limit: int) -> list[Claimed]:
        if jobs := self.claim_by(lambda who: claiming.claim(who, limit, self.lane.queues())):
            self.worked()
        return jobs

    def claim_by(self, take: Callable[[claiming.Claimant], T]) -> T:
        """Persist with a claim. One whose commit was cut off may have happened, so it is undone before the next."""
        doubtful: list[int] = []

        def attempt() -> T:
            if doubtful:
                queue.release_claim(doubtful[-1])
            doubtful.append(claiming.new_token())
            return take(claiming.Claimant(self.lane.name, self.cluster, self.token, doubtful[-1]))

        return self.persist(attempt)

    def release(self, jobs: Sequence[Claimed]) -> None:
        self.persist(lambda: queue.release(jobs))

    def lacks(self, jobs: Sequence[Claimed], error: CodeMissing) -> None:
        """Leave these jobs, and all others with their code, to a cluster that has it."""
        code = jobs[0].code
        log.event("code.missing", "Leaving the jobs of %s to other clusters: %s", code, error, level=logging.WARNING)
        self.persist(lambda: MissingCode.objects.create(cluster=self.cluster, code=code))
        self.release(jobs)

    def transact(self, work: Callable[[], T], within: AbstractContextManager[None] | None = None) -> T:
        """Run user code in a transaction, again after a deadlock or a lost connection."""
        tries = 0
        while True:
            tries += self.offline  # In a cluster, a try counts once it has begun: SQLite may be locked for long.
            try:
                with within or atomic():
                    tries += not self.offline
                    return work()
            except Exception as error:
                if tries >= TRANSACTION_TRIES or not db.is_passing(error):
                    raise
                self.recover(error, tries)

    def recover(self, error: Exception, tries: int) -> None:
        """Wait until the database can be used again after a passing fault."""

    def call_hook(self, job: Claimed, hook: Callable[[], Any]) -> Any:
        """Run a listener or the like. Its failure is logged, and counts as returning None."""
        try:
            return self.guard(job, lambda: call(hook), conf().HANDLER_TIMEOUT)
        except USER_ERRORS as error:
            log.event("hook.failed", "A callback for %s failed", job.code, level=logging.ERROR, exc_info=error)


def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call user code, which may be `async def`. Its ORM calls come back to this thread, and so to its transaction."""
    result = function(*args, **kwargs)
    if result is not None and inspect.isawaitable(result):
        return async_to_sync(interrupts.stoppable)(result, interrupts.is_guarded())
    return result
