"""A shift: one stretch of serving one lane. This is all that a lane sees of the process it runs in."""

import inspect
import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import partial
from typing import Any, Protocol, TypeVar

from asgiref.sync import async_to_sync
from django.db import DEFAULT_DB_ALIAS, connections
from django.db.transaction import atomic

from logging_json import Logger
from scheduled_actions.conf import conf
from scheduled_actions.engine import clock
from scheduled_actions.engine.db import django_internals
from scheduled_actions.engine.errors import USER_ERRORS, CodeMissing
from scheduled_actions.engine.execution import failures, interrupts
from scheduled_actions.engine.execution.lanes import Lane
from scheduled_actions.engine.execution.reporting import report_failure
from scheduled_actions.engine.jobs import claiming, queue
from scheduled_actions.engine.jobs.queue import ClaimedJob
from scheduled_actions.engine.models import MissingCode

T = TypeVar("T")
log = Logger(__name__)
TRANSACTION_TRIES = 10  # After so many shortages the job goes back to the queue, and frees its thread.
HOOK_TRIES = 100  # A hook has no job of its own to go back as, so it waits for a minute or two.
current_shift: ContextVar["Shift"] = ContextVar("paceline_shift")


class ThreadWatch(Protocol):
    """Puts a deadline on the user code of a thread that no signal can reach."""

    def begin(self, job: int, timeout: float | None) -> None: ...

    def end(self) -> None:
        """Note that the code has returned."""

    def is_abandoned(self) -> bool:
        """Say whether the code is so late that its result must be ignored. Any thread may ask."""


class Shift:
    """Implemented twice: by a cluster's worker, and by `drain` in a test. Lanes run the same code under both."""

    offline = False  # True under `drain`, where work may start no thread or process, and has no network.
    # What user code may raise and have recorded as its failure. Anything else leaves the shift.
    recorded_errors: tuple[type[BaseException], ...] = (BaseException,)

    def __init__(self, lane: Lane, cluster: int, token: int) -> None:
        self.lane, self.cluster, self.token = lane, cluster, token

    def serve(self) -> None:
        token = current_shift.set(self)
        try:
            self.lane.serve(self)
        finally:
            current_shift.reset(token)

    @property
    def active(self) -> bool:
        """Say whether to claim more work."""
        raise NotImplementedError

    def wait_for_work(self) -> bool:
        """Wait until there may be work. Return False when the shift should end instead."""
        raise NotImplementedError

    @property
    def idle(self) -> bool:
        """Say whether the lane has got nothing done for so long that the shift should end."""
        return True

    def wait(self, seconds: float, *, spare: bool = True) -> None:
        """Sleep until `wake` or new work, at most this long. Without capacity to `spare`, ask for a further shift."""

    def wake(self) -> None:
        """End the present or the next `wait`. Any thread may call it."""

    def take_news(self) -> bool:
        """Say whether new jobs may have become ready since this was last asked."""
        return False

    def rank(self) -> tuple[int, int]:
        """Return this shift's place, from 0, among those of its lane and cluster that take work; and their number."""
        return 0, 1

    def add_thread(self) -> ThreadWatch:
        """Return what puts deadlines on one more thread that runs user code."""
        raise NotImplementedError

    def tidy_connections(self) -> None:
        """Do for this thread what Django does between requests, and drop a transaction that user code left open."""

    def retire_worker(self) -> None:
        """Have the process replaced when this shift ends."""

    def give_up_on_stuck_threads(self) -> None:
        """Have the process killed, now that it holds no jobs but those of abandoned threads."""

    def isolate(self, jobs: Sequence[ClaimedJob]) -> bool:
        """Have the cluster run nothing but these jobs until `end_isolation`; or hand them back, and return False."""
        return True

    def end_isolation(self) -> None:
        """Let the cluster's other shifts go on, if `isolate` had stopped them."""

    def retry_until_connected(self, work: Callable[[], T]) -> T:
        """Do the engine's own database work, again and again while the database is away."""
        raise NotImplementedError

    def run_user_code(
        self, job: ClaimedJob, code: Callable[[], T], timeout: float | None, *, cancellable: bool = False
    ) -> T:
        """Run user code so that it can be stopped: it raises `Interrupted` past its timeout, or when cancelled."""
        raise NotImplementedError

    def was_stopped(self, job: ClaimedJob) -> bool:
        """Say whether the code under `run_user_code` has been asked to stop."""
        raise NotImplementedError

    def note_progress(self) -> None:
        """Note that the lane has got something done."""

    def note_cpu_bound(self) -> None:
        """Note a job that hardly waited for anything. More shifts of such jobs help only where there are idle cores."""

    def look_again_at(self, moment: float) -> None:
        """Tell `advance` that ready jobs are held back until then. A cluster keeps looking by itself."""

    def report_error(self, error: BaseException) -> None:
        """Have `drain` raise an error in user code, once it has been recorded."""

    def count(self, *, succeeded: int = 0, failed: int = 0, waited: float = 0) -> None:
        """Add finished jobs, and the seconds that they waited to start, to the charts."""

    def claim(self, limit: int) -> list[ClaimedJob]:
        if jobs := self.claim_by(lambda who: claiming.claim(who, limit, self.lane.queues())):
            self.note_progress()
        return jobs

    def claim_by(self, take: Callable[[claiming.Claimant], T]) -> T:
        """Claim, again while the database is away. A claim whose commit was cut off may have held, so it is undone."""
        doubtful: list[int] = []

        def attempt() -> T:
            if doubtful:
                queue.release_claim(doubtful[-1])
            doubtful.append(claiming.new_token())
            return take(claiming.Claimant(self.lane.name, self.cluster, self.token, doubtful[-1]))

        return self.retry_until_connected(attempt)

    def release(self, jobs: Sequence[ClaimedJob]) -> None:
        self.retry_until_connected(lambda: queue.release(jobs))

    def postpone(self, job: ClaimedJob, shortage: BaseException, **changes: Any) -> None:
        """Have a job run again shortly, without using a try."""
        log.event("job.postponed", "%s is to be run again: %s", job.code, shortage, level=logging.WARNING)
        self.retry_until_connected(
            lambda: queue.requeue(job, due_at=clock.time() + failures.AFTER_A_SHORTAGE, **changes)
        )

    def leave_to_other_clusters(self, jobs: Sequence[ClaimedJob], error: CodeMissing) -> None:
        """Leave these jobs, and all others with their code, to a cluster that has it."""
        code = jobs[0].code
        log.event("code.missing", "Leaving the jobs of %s to other clusters: %s", code, error, level=logging.WARNING)
        self.retry_until_connected(lambda: MissingCode.objects.create(cluster=self.cluster, code=code))
        self.release(jobs)

    def run_in_transaction(
        self, work: Callable[[], T], within: AbstractContextManager[Any] | None = None, most: int = TRANSACTION_TRIES
    ) -> T:
        """Run user code in a transaction, again after a shortage. An `on_commit` hook that raises is only logged.

        `within` stands in for `atomic()`, and gives its connection, which is slow to look up.
        """
        tries = 0
        while True:
            began = False
            try:
                with within or atomic() as connection:
                    began, connection = True, connection or connections[DEFAULT_DB_ALIAS]
                    earlier_hooks = django_internals.count_commit_hooks(connection)
                    result = work()
                    django_internals.wrap_commit_hooks(connection, _logging_errors, earlier_hooks)
                    return result
            except Exception as error:
                tries += began or not self.waits_for_database()
                if tries >= most or not failures.is_shortage(error):
                    raise
                self.recover(error, tries)

    def waits_for_database(self) -> bool:
        """Say whether to keep trying while a transaction cannot even begin, as when SQLite is locked for long."""
        return True

    def recover(self, error: BaseException, tries: int) -> None:
        """After a shortage, wait a moment, and until the database can be used again."""

    def call_hook(self, job: ClaimedJob, hook: Callable[[], Any]) -> Any:
        """Run a listener or the like, again after a shortage. Its failure is logged, and counts as returning None."""
        try:
            return self.repeat_after_shortage(
                partial(self.run_user_code, job, partial(call, hook), conf().HANDLER_TIMEOUT)
            )
        except USER_ERRORS as error:
            report_failure(job.code, error)
            log.event("hook.failed", "A callback for %s failed", job.code, level=logging.ERROR, exc_info=error)
            return None

    def repeat_after_shortage(self, hook: Callable[[], T]) -> T:
        for tries in range(1, HOOK_TRIES):
            try:
                return hook()
            except Exception as error:
                if not (failures.is_shortage(error) and self.waits_for_database()):
                    raise
                self.recover(error, tries)
        return hook()


def _logging_errors(hook: Callable[[], None]) -> Callable[[], None]:
    """The work has committed when its hooks run, so their errors are not its failure."""

    def run() -> None:
        try:
            hook()
        except (Exception, SystemExit) as error:
            report_failure(None, error)
            log.event("hook.failed", "An on_commit hook failed", level=logging.ERROR, exc_info=error)

    return run


def call(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call user code, which may be `async def`. Its ORM calls come back to this thread, and so to its transaction."""
    result = function(*args, **kwargs)
    if result is not None and inspect.isawaitable(result):
        return async_to_sync(interrupts.stoppable)(result, interrupts.is_guarded())
    return result
