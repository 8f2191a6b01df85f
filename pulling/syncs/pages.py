"""Asks for a run's pages, and handles each. A page's rows, its counts and the next request commit together."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, NamedTuple

from logging_json.context import dump_context
from pulling.errors import BadPage
from pulling.feed import Feed
from pulling.headers import providers_time
from pulling.models.sync_run import PAGE_REF, SyncRun
from pulling.paging import Page, token_at
from pulling.queueing import JobTemplate, enqueue, handler_call, job_templates
from pulling.request import Request
from pulling.response import Response
from pulling.running.attempt import Result
from pulling.running.consumers import ResponseConsumer
from pulling.syncs import arguments, reading, rejections, turns
from pulling.syncs.bookmarks import Token
from pulling.syncs.hooks import overrides
from pulling.syncs.progress import Progress
from pulling.syncs.store import store
from pulling.syncs.writing import Writer
from pulling.transport.urls import origin_of
from scheduled_actions.batches import joining
from scheduled_actions.engine import Job, Ref, bulk, call, clock, storable

if TYPE_CHECKING:
    from pulling.syncs.sync import Sync

# A provider that ignores the paging parameter gives one page under ever new requests. Some give many empty ones.
MOST_ALIKE, MOST_EMPTY = 5, 1000
LOOP = "The pages go round in a loop: the next one has been fetched already."


class _Handled(NamedTuple):
    """A page whose rows are written, and whose run is yet to be."""

    run: SyncRun
    progress: Progress
    following: "_NextPage | None"


class _NextPage(NamedTuple):
    template: JobTemplate
    digest: int
    context: str  # For the log.


class _Group(NamedTuple):
    runs: dict[str, SyncRun]  # By the ref of the page that each waits for.
    handled: list[_Handled]


_group: ContextVar[_Group | None] = ContextVar("group", default=None)


def run_in_hand() -> SyncRun | None:
    """Return the run whose page this thread is handling."""
    ref = _ref_in_hand()
    return turns.find_run(Ref.parse(ref).id) if ref else None


@contextmanager
def as_a_group(sync: "type[Sync]", refs: Sequence[str | None]) -> Iterator[None]:
    """Have these pages, handled inside the block, share the statements on their runs and their next pages."""
    token = _group.set(group := _Group(_lock_runs_waiting_for(refs), []))
    try:
        yield
    finally:
        _group.reset(token)
    _save(sync, group.handled)


def handle(sync: "Sync", response: Response) -> None:
    ref, group = _ref_in_hand(), _group.get()
    if ref is None or (run := (group.runs if group else _lock_runs_waiting_for([ref])).pop(ref, None)) is None:
        return
    vars(sync).update(account=run.account, keywords=run.keywords)
    joining.act_for(run.batch)
    progress, following = Progress.of(run), None
    _check_origin(response.url or response.request.url, progress)
    page = reading.page_of(sync, response)
    _write(sync, run, progress, page)
    run.pages += 1
    if progress.started is None and "date" in response.headers:
        progress.started = providers_time(response.headers, clock.now()).timestamp()
    try:
        if isinstance(sync.since, Token) and (token := token_at(page, sync.since.path)) is not None:
            progress.token = Token.stored(token)
        if request := _next_request(sync, page):
            _check_for_repeats(page, progress)
            following = _checked(type(sync), run, progress, request)
        else:
            progress.page = None
    except BadPage as error:  # Its records are sound, and are kept. A retry fetches it again.
        progress.failure = storable.as_text(str(error))
    if group:
        group.handled.append(_Handled(run, progress, following))
    else:
        _save(type(sync), [_Handled(run, progress, following)])


def ask_for_first(sync: "type[Sync]", run: SyncRun, progress: Progress, request: object) -> None:
    """Queue the first page of a locked run's pass, or raise `BadPage` if it must not be fetched."""
    first = _checked(sync, run, progress, request)
    store().note_pages({run.pk: first.digest})
    progress.page = first.template
    send(run, progress, sync)


def send(run: SyncRun, progress: Progress, sync: "type[Sync]") -> None:
    enqueue(sync.dotted_path, [progress.page], ref=run.page_ref)


def _checked(sync: "type[Sync]", run: SyncRun, progress: Progress, request: object) -> _NextPage:
    if not isinstance(request, Request):
        raise BadPage(f"The request for a page must be a Request, not a {type(request).__name__}.")
    request = request.copy(account=run.account)
    if run.priority is not None:
        request.priority = run.priority
    _check_origin(url := sync.absolute(request.url, progress.base_url), progress)
    template = job_templates(sync, request)[0] | {"key": None}  # Its answer is for this run alone, so it has no twin.
    asked = (progress.passes, request.method, url, dict(request.headers), request.body)
    return _NextPage(template, storable.digest(repr(asked).encode()), dump_context())


def _save(sync: "type[Sync]", handled: Sequence[_Handled]) -> None:
    """Store the runs, and queue the next page of each or else wake its job."""
    noted = store().note_pages({run.pk: following.digest for run, _, following in handled if following})
    jobs, to_wake = [], []
    for run, progress, following in handled:
        if following and run.pk in noted:
            progress.page = following.template
            jobs.append(following.template | {"ref": run.page_ref, "context": following.context})
        else:
            progress.failure = LOOP if following else progress.failure
            to_wake.append(run)
    if jobs:
        enqueue(sync.dotted_path, jobs)
    bulk.update(SyncRun, [progress.row_for(run) for run, progress, _ in handled])
    turns.wake(*to_wake)


class PageWatcher(ResponseConsumer):
    """Tells a run that its page has failed, or has ended unsent."""

    def wants(self, feed: type[Feed] | None, ref: str | None) -> bool:
        return ref is not None and Ref.kind_of(ref) == PAGE_REF

    def expects(self, failure: Result) -> bool:
        """A provider says 410 of a bookmark that it has forgotten, and the run then starts over."""
        return failure.http_status == 410 and isinstance(getattr(failure.attempt.feed, "since", None), Token)

    def record(self, results: Sequence[Result]) -> None:
        for result in results:
            if result.error:
                _fail(result.attempt.job.ref, result.error_text, result.http_status, not self.expects(result))

    def discarded(self, jobs: Sequence[Job], status: str) -> None:
        for job in jobs:
            _fail(job.ref, f"The request for its page was {status}.")


def _fail(ref: str | None, cause: str, http_status: int | None = None, is_reported: bool = False) -> None:
    # A run that was cancelled and retried may have asked for the same page again.
    if (run := _lock_runs_waiting_for([ref]).get(ref or "")) and not Job.objects.filter(ref=ref).exists():
        progress = Progress.of(run)
        progress.failure, progress.http_status, progress.is_reported = cause, http_status, is_reported
        progress.save(run)
        turns.wake(run)


def _ref_in_hand() -> str | None:
    current = handler_call.get()
    return current.attempt.job.ref if current and Ref.kind_of(current.attempt.job.ref) == PAGE_REF else None


def _lock_runs_waiting_for(refs: Sequence[str | None]) -> dict[str, SyncRun]:
    """Return the running runs of these pages, by the ref of the page that each waits for now."""
    runs = turns.lock_runs([Ref.parse(ref).id for ref in refs if Ref.kind_of(ref) == PAGE_REF])
    return {run.page_ref: run for run in runs if run.status == SyncRun.Status.RUNNING}


def _write(sync: "Sync", run: SyncRun, progress: Progress, page: Page) -> None:
    scope = arguments.scope_of(type(sync), run.account, run.keywords)
    writer = Writer(sync, scope, spare_all=progress.rows is not None, mostly_new=run.created > run.unchanged)
    writer.uses_savepoints = _group.get() is None  # An error undoes a whole group anyway.
    changes = writer.write(page.records)
    if progress.is_second_pass:  # The first has counted them.
        changes.unchanged = 0
    rejections.add_up(run, changes)
    if progress.has_rejections:
        rejections.supersede(rejections.waiting(writer.table, scope), changes)
    if changes.rejections:
        rejections.keep(run, writer.table, scope, changes.rejections)
        progress.has_rejections = True
    if changes.newest and (progress.newest is None or changes.newest.timestamp() > progress.newest):
        progress.newest = changes.newest.timestamp()


def _next_request(sync: "Sync", page: Page) -> object:
    if overrides(type(sync), "next_request"):
        return call(sync.next_request, page.response)
    return sync.paging.next_request(page) if sync.paging else None


def _check_origin(url: str, progress: Progress) -> None:
    origin = origin_of(url)
    progress.origins = progress.origins or [origin]
    if origin not in progress.origins:
        raise BadPage(f"A page is at {origin}, and pages may come only from the origin {progress.origins[0]}.")


def _check_for_repeats(page: Page, progress: Progress) -> None:
    digest = storable.digest(ascii((len(page.records), page.records[:1], page.records[-1:])).encode())
    progress.alike = progress.alike + 1 if digest == progress.last_digest else 1
    progress.last_digest = digest
    if progress.alike >= (MOST_ALIKE if page.records else MOST_EMPTY):
        raise BadPage(
            f"The pages go round in a loop: {progress.alike} in a row are alike. Is the paging parameter the right one?"
        )
