from collections.abc import Sequence
from typing import Any

from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.utils.html import format_html

from pulling.feed import feeds
from pulling.models import ProviderState, Pull, QueuedPull
from pulling.operating import verbs
from pulling.operating.providers import STATES, Usage, present_paces, pulls_of
from pulling.provider import providers
from scheduled_actions.admin import widgets
from scheduled_actions.admin.base import Facts, OperatorAdmin
from scheduled_actions.admin.lists import choice_filter, titled

IN_OVERVIEW = 12


def meter(used: float, of: float, text: str) -> str:
    bar = '<meter value="{}" max="{}" high="{}" optimum="0"></meter> <span class="pl-note">{}</span>'
    return format_html(bar, str(used), str(of), str(of * 0.9), text)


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
        waiting = pulls_of(rows, QueuedPull.State.READY)
        for row in rows:
            row.waiting = waiting[row.name]

    def _measure(self, rows: Sequence[Any]) -> None:
        """Fetch their use of their limits. It leaves their backlogs uncounted, since those may be huge."""
        paces, in_flight = present_paces(), pulls_of(rows, QueuedPull.State.RUNNING)
        for row in rows:
            row.usage, row.pace, row.in_flight = Usage(row), paces.get(row.name, 0), in_flight[row.name]

    @admin.display(description="Provider")
    def title(self, row: ProviderState) -> str:
        return widgets.code(row.name)

    def state(self, row: Any) -> str:
        return widgets.noted(widgets.pill(row.usage.state), widgets.cause((row.enabled and row.usage.closure()) or ""))

    def use_of_limits(self, row: Any) -> str:
        usage, most = row.usage, row.usage.provider.max_in_flight
        meters = [meter(row.pace, usage.pace, f"{row.pace:,.4g} of {usage.pace:,.6g}/s")] if usage.pace else []
        meters += [meter(use.used, use.of, f"{use.used:,} of {use.limit}") for use in usage.quotas()]
        meters += [meter(row.in_flight, most, f"{row.in_flight:,} of {most:,} in flight")] if most else []
        return widgets.lines(meters) if meters else "No limits"

    def ready(self, row: Any) -> str:
        return widgets.link(self.url(QueuedPull, provider=row.name, state="ready"), f"{row.waiting:,}")

    def facts(self, row: Any) -> Facts:
        return {
            "State": self.state(row),
            "Use of limits": self.use_of_limits(row),
            "Ready": self.ready(row),
            "In flight": f"{row.in_flight:,}",
            "Paused until": widgets.exactly(row.paused_until) if row.paused else None,
        }

    def sections(self, request: HttpRequest, row: ProviderState) -> Facts:
        own = [path for path, feed in feeds.choices.items() if feed.provider and feed.provider.dotted_path == row.name]
        return {
            "Cause of the last pause": widgets.text_block(row.pause_reason),
            "Feeds": widgets.lines(widgets.link(self.url(Pull, feed=path), path) for path in own),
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
