from collections.abc import Sequence
from datetime import timedelta
from functools import reduce
from operator import or_
from typing import Any

from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.db.models import Model, Q, QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.template.defaultfilters import filesizeformat
from django.urls import URLPattern, path
from django.utils.text import Truncator

from pulling.admin.filters import AccountFilter, account_link, by_feed, owner
from pulling.models import Pull, QueuedPull
from pulling.models.pull import of_job
from pulling.operating import verbs
from pulling.operating.history import order_for
from pulling.queues import LANES
from scheduled_actions.admin import widgets
from scheduled_actions.admin.base import Facts, OperatorAdmin
from scheduled_actions.admin.lists import choice_filter, titled
from scheduled_actions.admin.time_filter import SINCE, TimeFilter
from scheduled_actions.models import FailedMember
from scheduled_actions.operating import words

RETRIED = {"no": Q(retried_at=None), "yes": Q(retried_at__isnull=False)}


class EndedFilter(TimeFilter):
    title, moment = "ended", "ended_at"

    def by_index(self) -> QuerySet[Any]:
        return Pull.objects.filter(status__in=Pull.Status.values)


class PullAdmin(OperatorAdmin):
    verbs = [verbs.RETRY, verbs.REPLAY]
    list_display = ["address", "outcome", "ended", "took", "detail"]
    list_filter = [
        choice_filter("status", lambda: dict(Pull.Status.choices)),
        by_feed(),
        choice_filter("retried", titled(RETRIED), lambda rows, answer: rows.filter(RETRIED[answer])),
        EndedFilter,
        AccountFilter,
    ]
    search_fields = ["url", "feed", "account"]
    search_help_text = "Part of a URL, a feed or an account."
    failures = dict.fromkeys(LANES, ({"status": Pull.Status.FAILED.value}, "all failed pulls"))
    empty_text = "Each pull is listed here once it has ended."

    def get_ordering(self, request: HttpRequest) -> Any:
        return order_for(request.GET.get("status"), request.GET.get("feed"), request.GET.get("account"))

    def unindexed(self, request: HttpRequest) -> Sequence[str]:
        return [SINCE, "retried"] if self.get_ordering(request) == ("-pk",) else []

    def rows_of_failed_jobs(self, jobs: list[FailedMember]) -> dict[int, Model]:
        """They are sought by the time of their ends, which has an index."""
        found: dict[int, Model] = {}
        if jobs:
            margin, times = timedelta(seconds=5), [job.ended_at for job in jobs]
            recent = Pull.objects.filter(ended_at__range=(min(times) - margin, max(times) + margin))
            wanted = reduce(or_, (of_job(job.job_id) for job in jobs))
            for pull in recent.filter(wanted, status__in=[Pull.Status.FAILED, Pull.Status.EXPIRED]):
                found |= dict.fromkeys([pull.job_id, *map(int, filter(None, pull.duplicate_ids.split(",")))], pull)
        return found

    @admin.display(description="Request")
    def address(self, row: Pull) -> str:
        return widgets.noted(Truncator(str(row)).chars(160), owner(row.feed, row.account))

    @admin.display(description="Status")
    def outcome(self, row: Pull) -> str:
        return widgets.noted(widgets.pill(row.status), f"HTTP {row.http_status}" if row.http_status else "")

    def ended(self, row: Pull) -> str:
        return widgets.when(row.ended_at)

    def took(self, row: Pull) -> str:
        return widgets.NOTHING if row.elapsed is None else words.span(row.elapsed)

    def detail(self, row: Pull) -> str:
        return widgets.noted(widgets.cause(row.error), self._retry(row) or "")

    def _retry(self, row: Pull) -> str | None:
        url = widgets.url_of(self.admin_site, Pull, row.pk, "retried")
        return widgets.link(url, f"Retried {words.relative(row.retried_at)}") if row.retried_at else None

    def is_live(self, row: Pull) -> bool:
        return False

    def facts(self, row: Pull) -> Facts:
        return {
            "Status": self.outcome(row),
            "Feed": widgets.link(self.url(Pull, feed=row.feed), row.feed),
            "Account": account_link(self, row.account),
            "Due": widgets.exactly(row.due_at),
            "Ended": widgets.exactly(row.ended_at),
            "Took": self.took(row),
            "Size": None if row.size is None else filesizeformat(row.size),
            "Tries": f"{row.tries:,}",
            "Merged twins": row.duplicates or None,
            "Response kept until": widgets.exactly(row.kept_until) if row.is_kept else None,
            "Its retry": self._retry(row),
            "Replayed": row.replayed_at and widgets.exactly(row.replayed_at),
        }

    def sections(self, request: HttpRequest, row: Pull) -> Facts:
        return {"Error": widgets.text_block(row.error)}

    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(self.retried_view)
        return [path("<int:pk>/retried/", view, name="pulling_pull_retried"), *super().get_urls()]

    def retried_view(self, request: HttpRequest, pk: int) -> HttpResponse:
        """Lead to a pull's retry, wherever that is by now."""
        if not self.has_view_permission(request):
            raise PermissionDenied
        if (row := Pull.objects.filter(pk=pk).first()) and row.retried_as:
            if QueuedPull.objects.filter(pk=row.retried_as).exists():
                if self.may_view(request, QueuedPull):
                    return HttpResponseRedirect(str(self.url(QueuedPull, row.retried_as)))
                self.message_user(request, "Its retry has not ended yet.")
            elif ended := row.ended_retry():
                pk = ended.pk
            else:
                self.message_user(request, "Its retry has ended, and is no longer in the history.")
        return HttpResponseRedirect(str(self.url(Pull, pk)))
