from collections.abc import Sequence
from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.html import format_html, format_html_join

from scheduled_actions.admin import widgets
from scheduled_actions.admin.base import Facts, OperatorAdmin
from scheduled_actions.admin.lists import choice_filter
from scheduled_actions.admin.time_filter import time_filter
from scheduled_actions.engine import Ref, clock, code_paths
from scheduled_actions.models import Batch, FailedMember
from scheduled_actions.models.batch import REF
from scheduled_actions.monitoring.health import Report
from scheduled_actions.operating import batches, words

MOST_FAILURES = 10


class BatchAdmin(OperatorAdmin):
    verbs = [batches.RETRY, batches.CANCEL]
    job_ref = Ref.prefix(REF)
    list_display = ["title", "state", "started", "took", "detail"]
    list_filter = [choice_filter("status", lambda: dict(Batch.Status.choices)), time_filter("started", "started_at")]
    search_fields = ["name"]
    search_help_text = "Part of a name."
    empty_text = "Each batch() block and each backfill is listed here."

    def prepare(self, rows: Sequence[Any]) -> None:
        going = Batch.objects.with_counts().in_bulk([row.pk for row in rows if row.ended_at is None])
        for row in rows:
            row.counts = going.get(row.pk, row).counts

    @admin.display(description="Batch")
    def title(self, row: Batch) -> str:
        return f"#{row.pk} {row.name}"

    @admin.display(description="Status")
    def state(self, row: Batch) -> str:
        return widgets.noted(widgets.pill(row.status), batches.remark_on(row))

    def started(self, row: Batch) -> str:
        return widgets.when(row.started_at)

    def took(self, row: Batch) -> str:
        return words.span(((row.ended_at or clock.now()) - row.started_at).total_seconds())

    @admin.display(description="Members")
    def detail(self, row: Batch) -> str:
        return widgets.noted(bar, batches.counts_of(row)) if (bar := _bar(row)) else batches.counts_of(row)

    def is_live(self, row: Batch) -> bool:
        return row.ended_at is None

    def facts(self, row: Batch) -> Facts:
        return {
            "Status": self.state(row),
            "Progress": _bar(row),
            "Callback": row.then,
            "Started": widgets.exactly(row.started_at),
            "Timeout": widgets.exactly(row.timeout_at),
            "Ended": widgets.exactly(row.ended_at),
            "Took": self.took(row),
        }

    def sections(self, request: HttpRequest, row: Batch) -> Facts:
        named = ((name.capitalize(), f"{count:,}") for name, count in row.counts.items())
        counts = format_html_join("", "<div><dt>{}</dt><dd>{}</dd></div>", named)
        return {
            "Members": format_html('<dl class="pl-facts pl-counts">{}</dl>', counts),
            "Waits for": widgets.lines(batches.waits_of(row, Report().waits)) if row.pending else None,
            "Its callback's error": widgets.text_block(row.error),
            "Failed members": self._failures(row) if row.failed and self.may_view(request, FailedMember) else None,
        }

    def _failures(self, batch: Batch) -> str:
        members: Any = self.admin_site.get_model_admin(FailedMember)
        members.prepare(first := list(batch.failures[:MOST_FAILURES]))
        table = widgets.table(["Member", "Error"], [(members.member(each), members.detail(each)) for each in first])
        rest = widgets.link(self.url(FailedMember, batch=batch.pk), f"All {batch.failed:,}")
        return widgets.lines([table or "", rest if batch.failed > len(first) else ""])


def _bar(batch: Batch) -> str | None:
    if not batch.pending:
        return None
    done = batch.total - batch.pending
    bar = (
        '<progress value="{}" max="{}" aria-label="Members that have ended"></progress> <span class="pl-note">{}</span>'
    )
    return format_html(bar, str(done), str(batch.total), f"{done:,} of {batch.total:,}")


def _of_batch(rows: QuerySet[Any], typed: str) -> QuerySet[Any]:
    return rows.filter(batch_id=int(typed))


class FailedMemberAdmin(OperatorAdmin):
    list_display = ["detail", "member", "ended", "of_batch"]
    list_filter = [choice_filter("batch", dict, _of_batch), time_filter("ended", "ended_at")]
    search_fields = ["code"]
    search_help_text = "Part of the name of a feed, a task or other code."
    empty_text = "A batch's members that failed, expired, timed out or were lost are listed here."

    def prepare(self, rows: Sequence[Any]) -> None:
        """Give each its `work`: the model, the key and the name of the row that has its history, if one is known."""
        for row in rows:
            row.work = None
        for other in self.operator_admins():
            found = other.rows_of_failed_jobs([row for row in rows if row.ref is None])
            for row in rows:
                if (pk := other.pk_in(row.ref)) is not None:
                    row.work = other.model, pk, f"{other.opts.verbose_name} #{pk}".capitalize()
                elif row.job_id in found:
                    row.work = other.model, found[row.job_id].pk, str(found[row.job_id])

    def member(self, row: Any) -> str:
        code = widgets.code(code_paths.name_in(row.code))
        url = row.work and self.url(*row.work[:2])
        return widgets.noted(widgets.link(url, row.work[2]), code) if url else code

    @admin.display(description="Error")
    def detail(self, row: FailedMember) -> str:
        return widgets.cause(row.error)

    def ended(self, row: FailedMember) -> str:
        return widgets.when(row.ended_at)

    @admin.display(description="Batch")
    def of_batch(self, row: FailedMember) -> str:
        return widgets.link(self.url(Batch, row.batch_id), f"Batch #{row.batch_id}")

    def is_live(self, row: FailedMember) -> bool:
        return False

    def facts(self, row: FailedMember) -> Facts:
        return {"Member": self.member(row), "Batch": self.of_batch(row), "Ended": widgets.exactly(row.ended_at)}

    def sections(self, request: HttpRequest, row: FailedMember) -> Facts:
        return {"Error": widgets.text_block(row.error)}
