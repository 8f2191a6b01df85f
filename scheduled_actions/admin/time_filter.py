"""Keeps the rows of the last hours, or those between two times."""

import re
from datetime import datetime, timedelta
from typing import Any

from django.contrib.admin import SimpleListFilter
from django.contrib.admin.options import IncorrectLookupParameters
from django.db.models import Count, F, Max, Min, QuerySet
from django.http import HttpRequest
from django.utils import timezone

from scheduled_actions.engine import clock
from scheduled_actions.operating.words import counted

SINCE, UNTIL = "since", "until"
OFFERED = {"1h": "Last hour", "24h": "Last 24 hours", "168h": "Last 7 days"}
MOST_KEYS = 100_000


class TimeFilter(SimpleListFilter):
    parameter_name = SINCE
    template = "paceline/time_filter.html"
    moment: Any  # The field or the expression that is compared.

    def __init__(self, request: HttpRequest, params: dict[str, Any], *args: Any) -> None:
        self.until = params.pop(UNTIL, [""])[-1]
        super().__init__(request, params, *args)

    def expected_parameters(self) -> list[Any]:
        return [SINCE, UNTIL]

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[Any]:
        return list(OFFERED.items())

    def choices(self, changelist: Any) -> Any:
        self.other_parameters = [pair for pair in changelist.params.items() if pair[0] not in (SINCE, UNTIL)]
        for value, label in [(None, "Any time"), *self.lookup_choices]:
            yield {"display": label, "query_string": changelist.get_query_string({SINCE: value, UNTIL: None})}

    @property
    def chosen(self) -> str:
        since = self.value() or ""
        if (hours := _hours(since)) is not None and not self.until:
            return OFFERED.get(since, f"Last {counted(hours, 'hour')}")
        ends = [f"{word} {text.replace('T', ' ')}" for word, text in [("from", since), ("until", self.until)] if text]
        return " ".join(ends)

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        typed = {"moment__gte": self.value(), "moment__lt": self.until}
        bounds = {lookup: _read(text) for lookup, text in typed.items() if text}
        moment = F(self.moment) if isinstance(self.moment, str) else self.moment
        return queryset.alias(moment=moment).filter(**bounds) if bounds else queryset

    def by_index(self) -> QuerySet[Any] | None:
        """Return the whole table in a form that lets an index find a stretch of time, if there is such an index."""
        return None

    def keys(self, request: HttpRequest) -> range | None:
        """Return keys that take in all the rows of the chosen time, if that is quick to tell."""
        if not self.chosen or (rows := self.by_index()) is None:
            return None
        some = self.queryset(request, rows).values("pk")[:MOST_KEYS]
        count, low, high = some.aggregate(count=Count("pk"), low=Min("pk"), high=Max("pk")).values()
        return None if count == MOST_KEYS else range(low, high + 1) if count else range(0)


def time_filter(title: str, moment: Any) -> type[TimeFilter]:
    return type("Filter", (TimeFilter,), {"title": title, "moment": moment})


def _hours(text: str) -> int | None:
    return int(text[:-1]) if re.fullmatch("[0-9]{1,5}h", text) else None


def _read(text: str) -> datetime:
    """Read so many hours ago, as in "6h", or a time in the current time zone."""
    if (hours := _hours(text)) is not None:
        return clock.now() - timedelta(hours=hours)
    try:
        moment = datetime.fromisoformat(text)
        return clock.at((moment if moment.tzinfo else timezone.make_aware(moment)).timestamp())
    except (ValueError, OverflowError):
        raise IncorrectLookupParameters from None
