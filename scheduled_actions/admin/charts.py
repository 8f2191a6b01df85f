"""Bar charts of the work done, drawn on the server as SVG."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from django.db.models import Sum
from django.utils import timezone

from scheduled_actions.engine import clock
from scheduled_actions.models import Throughput
from scheduled_actions.operating import words

BARS, HEIGHT, STEP = 60, 100, 10
HOURS = {"1": "1 hour", "6": "6 hours", "24": "24 hours"}


class Bar(NamedTuple):
    x: str  # As text, which no locale reformats.
    y: str
    height: str
    title: str


class Chart(NamedTuple):
    title: str
    figure: str
    peak: str
    tone: str
    bars: list[Bar]
    lanes: str
    begins: str


def charts(hours: int) -> list[Chart]:
    width = hours * 3600 // BARS
    first = (int(clock.time() // width) - BARS + 1) * width
    rows: Any = Throughput.objects.filter(minute__gte=clock.at(first)).values_list("minute", "lane")
    slices: list[Counter[str]] = [Counter() for _ in range(BARS)]
    lanes: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for minute, lane, succeeded, failed, waited in rows.annotate(Sum("succeeded"), Sum("failed"), Sum("waited")):
        amounts = {"ended": int(succeeded + failed), "failed": int(failed), "waited": waited}
        slices[min(int(minute.timestamp() - first) // width, BARS - 1)].update(amounts)
        lanes[lane].update(amounts)
    times = [clock.at(first + index * width) for index in range(BARS)]

    def chart(title: str, tone: str, value: Callable[[Counter[str]], float], show: Callable[[float], str]) -> Chart:
        values = [value(each) for each in slices]
        by_lane = " · ".join(f"{lane} {show(value(sums))}" for lane, sums in sorted(lanes.items()) if value(sums))
        figure = show(value(sum(lanes.values(), Counter())))
        return Chart(title, figure, show(max(values)), tone, _bars(values, times, show), by_lane, _clock(times[0]))

    return [
        chart("Jobs ended", "busy", lambda sums: sums["ended"], "{:,}".format),
        chart("Failures", "bad", lambda sums: sums["failed"], "{:,}".format),
        chart("Mean wait to start", "warn", lambda sums: sums["waited"] / (sums["ended"] or 1), words.span),
    ]


def _bars(values: Sequence[float], times: Sequence[datetime], show: Callable[[float], str]) -> list[Bar]:
    bars = []
    for index, value in enumerate(values):
        if value > 0:
            height = max(round(HEIGHT * value / max(values)), 2)
            bars.append(
                Bar(str(index * STEP), str(HEIGHT - height), str(height), f"{_clock(times[index])}: {show(value)}")
            )
    return bars


def _clock(moment: datetime) -> str:
    return f"{moment.astimezone(timezone.get_current_timezone()):%H:%M}"
