from collections.abc import Sequence
from typing import Any

from django.contrib import admin
from django.http import HttpRequest, HttpResponse

from pulling.admin import charts
from pulling.admin.limits import use_of_limits
from pulling.feed import feeds, feeds_of
from pulling.models import AccountState, FeedState, ProviderState, QueuedPull
from pulling.operating import accounts, verbs
from pulling.operating.providers import STATES, present_paces, pulls_of, usages_of
from pulling.operating.queue import DUE
from pulling.provider import providers
from scheduled_actions.admin import widgets
from scheduled_actions.admin.base import Facts, OperatorAdmin
from scheduled_actions.admin.lists import choice_filter, titled

IN_OVERVIEW = 12


class ProviderAdmin(OperatorAdmin):
    verbs = [verbs.RESUME, verbs.ENABLE_PROVIDER, verbs.DISABLE_PROVIDER]
    ordering = ("name",)
    list_display = ["title", "state", "use_of_limits", "ready"]
    list_filter = [choice_filter("state", titled(STATES), lambda rows, state: STATES[state](rows))]
    search_fields = ["name"]
    empty_text = "Each provider is listed here, and each origin that a feed with no provider has pulled from."

    def changelist_view(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> HttpResponse:
        if self.verbs_for(request):  # So that a provider can be disabled before its first pull.
            stored = ProviderState.objects.filter(name__in=providers.choices).values_list("name", flat=True)
            for name in providers.choices.keys() - set(stored):
                ProviderState.objects.named(name)
        return super().changelist_view(request, extra_context)

    def prepare(self, rows: Sequence[Any]) -> None:
        self._measure(rows)
        waiting = pulls_of(rows, *DUE)
        for row in rows:
            row.waiting = waiting[row.name]

    def _measure(self, rows: Sequence[Any]) -> None:
        """Fetch their use of their limits. It leaves their backlogs uncounted, since those may be huge."""
        paces, in_flight = present_paces(), pulls_of(rows, QueuedPull.State.RUNNING)
        for row, usage in zip(rows, usages_of(rows), strict=True):
            row.usage, row.pace, row.in_flight = usage, paces.get(row.name, 0), in_flight[row.name]

    @admin.display(description="Provider")
    def title(self, row: ProviderState) -> str:
        return widgets.code(row.name)

    def state(self, row: Any) -> str:
        cause = row.usage.reason() if row.enabled else row.disabled_reason
        return widgets.noted(widgets.pill(row.usage.state), widgets.cause(cause or ""))

    def use_of_limits(self, row: Any) -> str:
        return use_of_limits(row.usage, row.in_flight, row.pace)

    def ready(self, row: Any) -> str:
        return widgets.link(self.url(QueuedPull, provider=row.name, state="ready"), f"{row.waiting:,}")

    def facts(self, row: Any) -> Facts:
        count = accounts.of_provider(AccountState.objects.all(), row.name).count()
        return {
            "State": self.state(row),
            "Use of limits": self.use_of_limits(row),
            "Ready": self.ready(row),
            "In flight": f"{row.in_flight:,}",
            "Accounts": widgets.link(self.url(AccountState, provider=row.name), f"{count:,}") if count else None,
            "Paused until": widgets.exactly(row.paused_until) if row.paused else None,
        }

    def sections(self, request: HttpRequest, row: ProviderState) -> Facts:
        own = sorted(feeds.choices.keys() & feeds_of(row.provider))
        return {
            "Cause of the last pause": widgets.text_block(row.pause_reason),
            "Last failure": widgets.text_block(row.last_failure) if row.down else None,
            **charts.of_sender(self, request, row),
            "Feeds": widgets.lines(widgets.link(self.url(FeedState, feed=path), path) for path in own),
        }

    def panels(self, request: HttpRequest) -> Facts:
        rows = list(
            ProviderState.objects.filter(name__in=providers.choices).order_by("-next_slot", "name")[:IN_OVERVIEW]
        )
        self._measure(rows)
        cells = [self._cells(row) for row in sorted(rows, key=str)]
        return {"Providers": widgets.table(["Provider", "State", "Use of limits"], cells)}

    def _cells(self, row: Any) -> list[object]:
        name = widgets.link(self.url(ProviderState, row.pk), self.title(row))
        return [name, widgets.pill(row.usage.state), self.use_of_limits(row)]
