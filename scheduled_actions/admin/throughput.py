"""The overview's charts of the work done."""

from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

from django.db.models import Sum
from django.http import HttpRequest

from scheduled_actions.admin import charts
from scheduled_actions.admin.charts import Axis, Series, Span, number
from scheduled_actions.engine import clock
from scheduled_actions.models import Throughput
from scheduled_actions.operating import words

SPANS = {"1": Span("1 hour", 60, 60), "6": Span("6 hours", 60, 360), "24": Span("24 hours", 60, 1440)}
TONES = ("busy", "violet", "teal", "pink", "warn", "quiet")


def throughput(request: HttpRequest, failures_of: Callable[[str, int], tuple[str | None, str]]) -> str:
    """`failures_of` gives the address of what has failed in a lane, in the last so many hours, and its `link_text`."""
    axis = Axis(request, SPANS)
    rows: Any = Throughput.objects.filter(minute__gte=clock.at(axis.first)).values_list("minute", "lane")
    lanes: defaultdict[str, list[Counter[str]]] = defaultdict(lambda: [Counter() for _ in range(axis.span.bars)])
    for minute, lane, succeeded, failed, waited in rows.annotate(Sum("succeeded"), Sum("failed"), Sum("waited")):
        amounts = {"ended": int(succeeded + failed), "failed": int(failed), "waited": waited}
        lanes[lane][axis.bar_of(minute.timestamp())].update(amounts)
    sums = {lane: sum(lanes[lane], Counter[str]()) for lane in sorted(lanes)}
    whole, hours = sum(sums.values(), Counter[str]()), axis.span.bars * axis.span.width // 3600

    def series(lane: str, name: str, tone: str, url: str | None = None, link_text: str = "") -> Series:
        return Series(lane, tone, [bar[name] for bar in lanes[lane]], number(sums[lane][name]), url, link_text)

    ended = [series(lane, "ended", TONES[index % len(TONES)]) for index, lane in enumerate(sums)]
    failed = [series(lane, "failed", "bad", *failures_of(lane, hours)) for lane in sums]
    waits = [_wait(sum(bars, Counter())) for bars in zip(*lanes.values(), strict=True)]
    by_lane = " · ".join(f"{lane} {words.span(_wait(each))}" for lane, each in sums.items() if _wait(each))
    drawn = [
        charts.draw(axis, "Jobs ended", number(whole["ended"]), ended),
        charts.draw(axis, "Failures", number(whole["failed"]), failed),
        charts.draw(
            axis, "Mean wait to start", words.span(_wait(whole)), [Series("", "warn", waits, by_lane)], words.span
        ),
    ]
    return charts.render(axis, drawn)


def _wait(sums: Counter[str]) -> float:
    return sums["waited"] / (sums["ended"] or 1)
