"""Stacked bar charts over time, drawn on the server as SVG."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from django.http import HttpRequest
from django.template.loader import render_to_string
from django.utils import timezone

from scheduled_actions.engine import clock

HEIGHT, STEP, LOWEST = 100, 10, 2


class Span(NamedTuple):
    label: str
    bars: int
    width: int  # The seconds of one bar.


class Axis:
    """The time that a page's charts show: one of `spans`, by its hours, as the query string chooses."""

    def __init__(self, request: HttpRequest, spans: Mapping[str, Span]) -> None:
        self._request, self._spans = request, spans
        self.span = spans.get(request.GET.get("hours", "")) or next(iter(spans.values()))
        self.first = (int(clock.time() // self.span.width) - self.span.bars + 1) * self.span.width

    def bar_of(self, moment: float) -> int:
        return min(int(moment - self.first) // self.span.width, self.span.bars - 1)

    def label(self, bar: int = 0) -> str:
        moment = clock.at(self.first + bar * self.span.width).astimezone(timezone.get_current_timezone())
        return f"{moment:%a %d %H:%M}" if self.span.bars * self.span.width >= 86_400 else f"{moment:%H:%M}"

    def choices(self) -> list[tuple[Span, str]]:
        """Return each span with its query string."""
        query, choices = self._request.GET.copy(), []
        for hours, span in self._spans.items():
            query["hours"] = hours
            choices.append((span, query.urlencode()))
        return choices


class Series(NamedTuple):
    name: str
    tone: str
    values: Sequence[float]  # One for each bar.
    figure: str
    url: str | None = None
    link_text: str = ""  # Names what `url` lists, if that is not what the figure counts.


class Bar(NamedTuple):
    x: str  # As text, which no locale reformats.
    y: str
    height: str
    tone: str
    title: str


class Chart(NamedTuple):
    title: str
    figure: str
    peak: str
    bars: list[Bar]
    legend: list[Series]


def number(value: float) -> str:
    return f"{value:,.0f}"


def draw(axis: Axis, title: str, figure: str, series: Sequence[Series], show: Callable[[float], str] = number) -> Chart:
    columns = list(zip(*(each.values for each in series), strict=True))
    peak = max(map(sum, columns), default=0)
    room = HEIGHT - LOWEST * (len(series) - 1)  # One failure among thousands must still be seen.
    bars = []
    for index, column in enumerate(columns):
        top = HEIGHT
        for each, value in zip(series, column, strict=True):
            if value > 0:
                height = max(int(room * value / peak), LOWEST)
                top -= height
                text = f"{axis.label(index)}: {each.name} {show(value)}"
                bars.append(Bar(str(index * STEP), str(top), str(height), each.tone, text))
    return Chart(title, figure, show(peak), bars, [each for each in series if any(each.values)])


def render(axis: Axis, charts: Sequence[Chart]) -> str:
    return render_to_string(
        "paceline/charts.html", {"axis": axis, "charts": charts, "width": str(axis.span.bars * STEP)}
    )
