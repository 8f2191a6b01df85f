"""What a run does between its pages: it begins a pass, judges a finished one, removes rows, and completes."""

from typing import TYPE_CHECKING

from pulling.models.rejected_record import RejectedRecord
from pulling.models.sync_run import SyncRun
from pulling.models.sync_state import SyncState
from pulling.paging import PageNumber
from pulling.request import Request
from pulling.syncs import arguments, checks, pages, rejections, removal, turns
from pulling.syncs.bookmarks import Since, Token
from pulling.syncs.progress import Progress
from pulling.syncs.table import table_of
from pulling.transport.urls import origin_of
from scheduled_actions.engine import Job, bulk, call, clock

if TYPE_CHECKING:
    from pulling.syncs.sync import Sync

Status, Stage = SyncRun.Status, SyncRun.Stage
SAVED = ("status", "stage", "started_at", "full", "full_every", "forced", "priority")
SAVED_IN_STATE = ("id", "bookmark", "full_at", "noted_by", "failed_run")
NEARLY = 0.99  # Runs begin a little after their ticks, and that must not put a full one off by a tick.
TOO_MANY = (
    "{missing} of {rows} rows are missing from the provider's list. That is more than half, so none was removed. "
    "If they are really gone, call run(full=True, force=True)."
)
PAST_THE_END = (
    ". If that is the provider's answer past its last page, give the paging style more= or done=, "
    'as in PageNumber("page", more="next").'
)
KEY_UNKNOWN = "No row was removed: the key of a rejected record cannot be read, so any missing row may be its."


class Step:
    """One step of a running run, in a transaction that has locked it and its state."""

    def __init__(self, sync: "type[Sync]", run: SyncRun, state: SyncState) -> None:
        checks.require_sound(sync, fetches=run.stage != Stage.DONE)
        self.run, self.state, self.progress = run, state, Progress.of(run)
        self.sync, self.table = arguments.bound(sync, run.account, run.keywords), table_of(sync)
        self.scope = arguments.scope_of(sync, run.account, run.keywords)

    def take(self, *, has_just_started: bool) -> bool:
        """Return True if another step follows at once, and False if the run has ended or waits for a page."""
        run, progress, goes_on = self.run, self.progress, False
        if has_just_started:
            progress.has_rejections = rejections.are_waiting(self.table, self.scope)
        if progress.rewritten_to is not None:
            self._rewrite(progress.rewritten_to)
            goes_on = True
        elif run.stage == Stage.NEW:
            self._begin()
        elif run.stage == Stage.REMOVING:
            goes_on = self._remove()
        elif run.stage == Stage.DONE:
            turns.end(run, Status.COMPLETED)
        elif progress.http_status == 410 and isinstance(self.sync.since, Token) and not run.full:
            self.state.bookmark = ""
            self._save_state()
            self._begin()
        elif progress.failure:
            turns.end(run, Status.FAILED, progress.failure + (PAST_THE_END if self._may_be_past_the_end() else ""))
        elif progress.page is None:
            goes_on = self._judge_pass()
        elif not Job.objects.filter(ref=run.page_ref, cancelled=False).exists():
            pages.send(run, progress, type(self.sync))
        progress.save(run, *SAVED)
        return goes_on

    def _save_state(self) -> None:
        bulk.update(SyncState, [{name: getattr(self.state, name) for name in SAVED_IN_STATE}])

    def _may_be_past_the_end(self) -> bool:
        """It is not taken for the end, since the rows of a list that was only cut short would look missing."""
        style, progress = self.sync.paging, self.progress
        reads_until_empty = isinstance(style, PageNumber) and not (style.more or style.done)
        return reads_until_empty and progress.http_status in (400, 404) and self.run.pages > progress.first_page

    def _rewrite(self, after: int) -> None:
        run = self.run
        later = turns.alike(run, *Status.values).filter(started_at__gte=run.started_at).exclude(created=0, updated=0)
        # Times of change tell which is the newer, and a full run that completed has superseded all that it should.
        is_unsure = not self.table.changed_at and later.exclude(full=True, status=Status.COMPLETED).exists()
        self.progress.rewritten_to = rejections.rewrite_some(
            self.sync, self.scope, run, after, may_be_outdated=is_unsure
        )

    def _begin(self) -> None:
        run, state, progress, sync = self.run, self.state, self.progress, self.sync
        since = sync.since.to_send(state.bookmark) if sync.since else None
        age = clock.time() - (state.full_at.timestamp() if state.full_at else 0)
        run.full = run.full or since is None or bool(run.full_every and age >= run.full_every * NEARLY)
        progress.server, progress.rows, progress.is_second_pass = state.server, None, False
        if sync.provider:
            progress.base_url = sync.provider.for_account(run.account).base_url if run.account else ""
            progress.origins = [origin_of(url) for url in (progress.base_url, sync.provider.base_url) if url]
        if run.full and self.table.removes:
            progress.rows, state.noted_by = removal.note_all(self.table, self.scope, state.pk), run.pk
            self._save_state()
        self._begin_pass(Stage.READING, None if run.full else since)

    def _begin_pass(self, stage: str, since: object) -> None:
        run, progress, sync = self.run, self.progress, self.sync
        run.stage, progress.first_page, progress.passes = stage, run.pages, progress.passes + 1
        progress.failure, progress.http_status, progress.alike, progress.last_digest = "", None, 0, 0
        if run.rejected:  # This pass will meet them again.
            bulk.delete(RejectedRecord.objects.filter(run=run))
            run.rejected = 0
        request = call(sync.first_request, since)
        is_bookmark = since is not None and isinstance(sync.since, Token) and not sync.since.param
        if sync.paging and isinstance(request, Request) and not is_bookmark:
            request = sync.paging.first_request(request)
        pages.ask_for_first(type(sync), run, progress, request)

    def _judge_pass(self) -> bool:
        run, progress = self.run, self.progress
        if progress.rows is None or not self._may_remove() or not removal.unseen(self.state.pk).exists():
            self._complete()
        elif rejections.has_any_without_key(run):
            self._complete(KEY_UNKNOWN)
        elif run.pages - progress.first_page > 1 and not progress.is_second_pass:
            progress.is_second_pass = True  # A record may have slipped from one page to an earlier one.
            self._begin_pass(Stage.REREADING, None)
        elif not run.forced and removal.is_too_many(missing := removal.unseen(self.state.pk).count(), progress.rows):
            run.stage, run.needs_force = Stage.NEW, True  # A retry reads the list anew.
            turns.end(run, Status.FAILED, TOO_MANY.format(missing=missing, rows=progress.rows))
        else:
            run.stage, progress.removed_to = Stage.REMOVING, 0
            return True
        return False

    def _may_remove(self) -> bool:
        """It may not if the account has moved, or if it is being retried and a later full run has taken over."""
        return self.table.removes and self.state.noted_by == self.run.pk and self.state.server == self.progress.server

    def _remove(self) -> bool:
        after = self.progress.removed_to
        ids, last = (
            removal.remove_some(self.table, self.scope, self.state.pk, after) if self._may_remove() else ([], None)
        )
        if last is None:
            self._complete()
            return False
        self.run.removed, self.progress.removed_to = self.run.removed + len(ids), last
        if ids:
            call(self.sync.on_change, [], [], ids)
        return True

    def _complete(self, remark: str = "") -> None:
        run, state, progress, since = self.run, self.state, self.progress, self.sync.since
        assert run.started_at
        if state.server == progress.server:
            if isinstance(since, Since) and progress.newest is not None:
                started = progress.started or run.started_at.timestamp()
                state.bookmark = since.moved(state.bookmark, progress.newest, started)
            elif isinstance(since, Token):
                state.bookmark = progress.token or ("" if run.full else state.bookmark)
            if run.full:
                state.full_at = max(run.started_at, state.full_at or run.started_at)
        if run.full and progress.has_rejections:
            earlier = turns.alike(run, *Status.values).filter(started_at__lte=run.started_at)
            rejections.supersede_all_but_own(rejections.waiting(self.table, self.scope).filter(run__in=earlier), run)
        if state.noted_by == run.pk:
            state.noted_by = None
            bulk.delete(removal.unseen(state.pk))
        state.failed_run = None
        self._save_state()
        run.stage = Stage.DONE
        turns.end(run, Status.COMPLETED, remark)
