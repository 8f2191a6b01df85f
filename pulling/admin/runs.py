from collections.abc import Sequence
from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.html import format_html, format_html_join

from pulling.admin.filters import AccountFilter, account_link, owner, priority_name
from pulling.admin.rejections import excerpt
from pulling.models import Pull, QueuedPull, RejectedRecord, SyncRun
from pulling.models.sync_run import REF
from pulling.operating import failures, queue, runs, verbs, waiting
from pulling.syncs import turns
from scheduled_actions.admin import widgets
from scheduled_actions.admin.base import Facts, OperatorAdmin
from scheduled_actions.admin.lists import choice_filter, titled
from scheduled_actions.admin.time_filter import SINCE, time_filter
from scheduled_actions.engine import Ref, clock
from scheduled_actions.operating import words
from scheduled_actions.operating.waiting import awaited_by

MOST_REJECTIONS = 10


class RunAccountFilter(AccountFilter):
    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return super().queryset(request, runs.by_account_index(queryset) if self.value() else queryset)


class SyncRunAdmin(OperatorAdmin):
    verbs = [verbs.RETRY_RUN, verbs.FORCE_RUN, verbs.CANCEL_RUN]
    job_ref = Ref.prefix(REF)
    list_display = ["title", "state", "started", "took", "detail"]
    list_filter = [
        choice_filter("status", titled(runs.STATUSES), runs.with_status),
        choice_filter("sync", lambda: {path: words.short(path) for path in runs.sync_choices()}, runs.of_sync),
        time_filter("due", "due_at"),
        RunAccountFilter,
    ]
    search_fields = ["sync", "account", "name"]
    search_help_text = "Part of a sync, an account or the keywords."
    empty_text = "What a sync's run() or schedule() starts is listed here."

    def unindexed(self, request: HttpRequest) -> Sequence[str]:
        return [SINCE, "sync"]

    def shown_text(self, row: SyncRun) -> str:
        return f"{row.sync} {row.account or ''} {runs.keywords_of(row)}"

    def prepare(self, rows: Sequence[Any]) -> None:
        runs.prepare(rows)

    def name_of(self, row: SyncRun) -> str:
        return f"Run #{row.pk} of {runs.subject_of(row)}"

    def identify(self, row: SyncRun) -> str:
        named = self.name_of(row)
        return f"{named}: {words.summary(row.error)}" if row.error else named

    @admin.display(description="Run")
    def title(self, row: SyncRun) -> str:
        return widgets.noted(format_html("#{} {}", row.pk, owner(row.sync, row.account)), runs.keywords_of(row))

    @admin.display(description="Status")
    def state(self, row: Any) -> str:
        return widgets.noted(widgets.pill("waiting" if row.held_by else row.status), runs.kind_of(row.leader))

    def started(self, row: SyncRun) -> str:
        return widgets.when(row.started_at)

    def took(self, row: SyncRun) -> str:
        if row.started_at is None or row.status == SyncRun.Status.QUEUED:
            return widgets.NOTHING
        return words.span(((row.ended_at or clock.now()) - row.started_at).total_seconds())

    def detail(self, row: Any) -> str:
        cause = runs.activity_of(row.leader) if row.held_by else row.error
        return widgets.noted(_bar(row.leader) or widgets.cause(cause), runs.counts_of(row.leader))

    def is_live(self, row: SyncRun) -> bool:
        return row.status in SyncRun.GOING

    def facts(self, row: Any) -> Facts:
        leader = row.leader
        return {
            "Status": self.state(row),
            "Progress": (bar := _bar(leader)) and widgets.noted(bar, runs.activity_of(leader)),
            "Waits for": self._wait(leader),
            "Merged into": row.merged_into and self._link(row.merged_into),
            "Sync": widgets.link(self.url(SyncRun, sync=row.sync), row.sync),
            "Account": account_link(self, row.account),
            "Keywords": runs.keywords_of(row),
            "Priority": None if row.priority is None else priority_name(row.priority),
            "Due": widgets.exactly(row.due_at),
            "Started": widgets.exactly(row.started_at),
            "Ended": widgets.exactly(row.ended_at),
            "Took": self.took(row) if row.started_at else None,
            "History": widgets.link(self.url(Pull, feed=row.sync, account=row.account or ""), "Its sync's pulls"),
        }

    def sections(self, request: HttpRequest, row: Any) -> Facts:
        named = ((name.capitalize(), f"{count:,}") for name, count in row.leader.counts.items())
        counts = format_html_join("", "<div><dt>{}</dt><dd>{}</dd></div>", named)
        return {
            "Counts": format_html('<dl class="pl-facts pl-counts">{}</dl>', counts),
            "Remark" if row.status == SyncRun.Status.COMPLETED else "Error": widgets.text_block(row.error),
            "Rejected records": self._rejections(row.leader) if self.may_view(request, RejectedRecord) else None,
        }

    def _wait(self, run: Any) -> str | None:
        page: Any
        if run.status == SyncRun.Status.RUNNING and (page := QueuedPull.objects.filter(ref=run.page_ref).first()):
            link = widgets.link(self.url(QueuedPull, page.pk), f"Page {run.pages + 1:,}")
            waiting.note_waits([page])
            cause = run.held_by or page.waits_for
            why = [cause and f"It waits for {cause}", failures.in_words(queue.failure_of(page))]
            notes = widgets.lines(map(widgets.cause, filter(None, why)))
            return format_html("{} {}{}", link, widgets.pill("waiting" if run.held_by else queue.state_of(page)), notes)
        if run.status != SyncRun.Status.QUEUED:
            return None
        if run.due_at > clock.now():
            return "The end of its delay"
        running = turns.alike(run, SyncRun.Status.RUNNING).only("pk").first()
        return format_html("The end of run {}", self._link(running.pk)) if running else awaited_by(run.job_ref)

    def _link(self, pk: int) -> str:
        return widgets.link(self.url(SyncRun, pk), f"#{pk}")

    def _rejections(self, run: SyncRun) -> str | None:
        if not run.rejected:
            return None
        rows = [
            [widgets.link(self.url(RejectedRecord, each.pk), widgets.cause(each.cause)), excerpt(each)]
            for each in run.rejections[:MOST_REJECTIONS]
        ]
        rest = widgets.link(self.url(RejectedRecord, run=run.pk), f"All {run.rejected:,}")
        return widgets.lines([widgets.table(["Cause", "Record"], rows) or "", rest if run.rejected > len(rows) else ""])


def _bar(run: Any) -> str | None:
    if run.status != SyncRun.Status.RUNNING or run.held_by:
        return None
    if (share := runs.share_done(run)) is None:
        return format_html('<progress aria-label="{}"></progress>', "Running")
    return format_html(
        '<progress value="{}"></progress> <span class="pl-note">about {}</span>', f"{share:.2f}", f"{share:.0%}"
    )
