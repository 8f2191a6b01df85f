"""The lane of runs. It does all that is not a page, one short transaction at a time."""

from functools import partial
from importlib import import_module

from pulling import accounts
from pulling.errors import PullError
from pulling.feed import feeds
from pulling.models.sync_run import LANE, SyncRun
from pulling.syncs import turns
from pulling.syncs.progress import Progress
from pulling.syncs.steps import Step
from pulling.syncs.sync import Sync
from scheduled_actions.batches import joining
from scheduled_actions.engine import (
    USER_ERRORS,
    ClaimedJob,
    ClaimLost,
    CodeMissing,
    Job,
    Ref,
    Shift,
    clock,
    db,
    describe,
    failures,
    lanes,
    queue,
    report_failure,
)

# A run is woken when there is something to do. It also looks by itself, in case a cluster with older code ended its
# page and knew of no run to tell.
LOOK_AGAIN = 3600.0
MOST_SHIFTS = 4


class SyncLane(lanes.SerialLane):
    name = LANE
    brief = True
    scale_up_after = 0.1

    def most_shifts(self) -> int:
        """A step makes some twenty queries, so with a far database one shift would spend most of its time waiting."""
        return 1 if db.has_one_writer() else MOST_SHIFTS

    def resolve(self, job: ClaimedJob) -> type[Sync]:
        if not issubclass(sync := feeds.get(job.code), Sync):
            raise CodeMissing(f"{job.code} is not a sync.")
        return sync

    def run(self, shift: Shift, job: ClaimedJob, code: type[Sync]) -> None:
        if (run := shift.retry_until_connected(partial(turns.find_run, Ref.parse(job.ref).id))) is None:
            shift.retry_until_connected(partial(queue.finish, [job]))
            return
        accounts.act_for(code.provider, run.account)
        try:
            if error := failures.error_from_last_try(job):
                raise error
            step = partial(shift.run_in_transaction, partial(_step, job, code, run))
            run = shift.run_user_code(job, step, code.seconds_for_handler() + _time_for_the_database(run))
            if run.status == SyncRun.Status.FAILED and not Progress.of(run).is_reported:
                report_failure(job.code, PullError(run.error))
        except ClaimLost:
            raise
        except USER_ERRORS as error:
            if failures.is_shortage(error):
                raise
            text = describe(error, with_traceback=not isinstance(error, PullError))
            shift.retry_until_connected(partial(_fail, job, run, text))
            report_failure(job.code, error)
            if not isinstance(error, PullError):
                shift.report_error(error)

    def cancel_first(self, jobs: list[Job]) -> list[Job]:
        runs = SyncRun.objects.in_bulk([Ref.parse(job.ref).id for job in jobs])
        for pk in sorted(runs):
            turns.cancel_for_batch(runs[pk])
        return [job for job in jobs if Ref.parse(job.ref).id not in runs]

    def accounts_of(self, jobs: list[Job]) -> dict[int, str | None]:
        ids = {Ref.parse(job.ref).id: job.pk for job in jobs}
        return {ids[pk]: account for pk, account in SyncRun.objects.filter(pk__in=ids).values_list("pk", "account")}

    def discarded(self, jobs: list[Job], reason: str) -> None:
        if reason != turns.ENDED:
            how = (SyncRun.Status.FAILED, lanes.TOO_MANY_CRASHES) if reason == lanes.FAILED else ()
            for run in SyncRun.objects.filter(pk__in=[Ref.parse(job.ref).id for job in jobs]).order_by("pk"):
                turns.cancel(run, *how)


def import_converters() -> None:
    """Import pydantic if the site has a sync, so that the workers share it and a first page does not wait for it."""
    if any(issubclass(feed, Sync) for feed in feeds.defined.values()):
        import_module("pulling.syncs.values")


def _time_for_the_database(run: SyncRun) -> float:
    """A run that begins may note millions of rows, in one statement."""
    return 3600 if run.stage == SyncRun.Stage.NEW else 0


def _step(job: ClaimedJob, sync: type[Sync], known: SyncRun) -> SyncRun:
    state = turns.lock_state(known, create=True)
    run = next(iter(turns.lock_runs([known.pk])), None)
    if not (run and queue.hold(job)):
        raise ClaimLost
    goes_on, is_queued = False, run.status == SyncRun.Status.QUEUED
    if not run.merged_into and (not is_queued or turns.take_turn(run)):
        joining.act_for(run.batch)
        goes_on = Step(sync, run, state).take(has_just_started=is_queued)
    if run.status in SyncRun.GOING:
        queue.requeue(job, lane=LANE, due_at=None if goes_on else clock.time() + LOOK_AGAIN)
    return run


def _fail(job: ClaimedJob, run: SyncRun, error: str) -> None:
    if queue.still_held([job]):
        turns.cancel(run, SyncRun.Status.FAILED, error)
