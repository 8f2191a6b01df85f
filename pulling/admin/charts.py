"""Charts of the requests of a provider, an account or a feed."""

from collections import defaultdict
from collections.abc import Sequence

from django.http import HttpRequest

from pulling import traffic
from pulling.feed import feeds
from pulling.models import AccountState, FeedState, ProviderState
from pulling.models.traffic import ANY_QUEUE, OUTCOMES
from pulling.operating.outlook import outlook
from pulling.operating.providers import Usage
from pulling.provider import providers
from pulling.queues import turn_queue_of
from pulling.traffic import Amounts, Entry, total
from scheduled_actions.admin import charts, widgets
from scheduled_actions.admin.base import Facts, OperatorAdmin
from scheduled_actions.admin.charts import Axis, Chart, Series, Span
from scheduled_actions.operating import words

SPANS = {"1": Span("1 hour", 60, 60), "24": Span("1 day", 24, 3600), "168": Span("1 week", 56, 3 * 3600)}
TONES = dict(zip(OUTCOMES, ("good", "bad", "warn", "violet"), strict=True))
FEED_TONES = ("busy", "violet", "teal", "pink", "warn")


def of_sender(model_admin: OperatorAdmin, request: HttpRequest, row: ProviderState | AccountState) -> Facts:
    """Return the sections for a provider's or an account's page."""
    own = row.queues if isinstance(row, AccountState) else providers.names(row.name)
    queues = own if isinstance(row, AccountState) else [*own, *map(turn_queue_of, own)]
    axis = Axis(request, SPANS)
    entries = traffic.read(queues, axis.first)
    return _sections(model_admin, axis, entries, entries, _outlook(row, entries, own))


def of_feed(model_admin: OperatorAdmin, request: HttpRequest, path: str) -> Facts:
    """Return the sections for a feed's page. Its provider's other feeds are shown too, since they share its limits."""
    axis, feed = Axis(request, SPANS), feeds.find(path)
    entries = sharing = traffic.read([ANY_QUEUE], axis.first, feeds.names(path))
    limits = None
    if feed and feed.provider and model_admin.may_view(request, ProviderState):
        own = providers.names(feed.provider.dotted_path)
        sharing = traffic.read([*own, *map(turn_queue_of, own)], axis.first)
        row = ProviderState.objects.filter(name=own[0]).first()
        limits = _outlook(row, sharing, own) if row else None
    return _sections(model_admin, axis, entries, sharing, limits)


def _outlook(row: ProviderState | AccountState, entries: list[Entry], own: Sequence[str]) -> str | None:
    rows = outlook(Usage(row), entries, [each for each in entries if each.queue in own])
    return widgets.table(["Limit", "Pace", "Outlook"], rows)


def _sections(
    model_admin: OperatorAdmin, axis: Axis, entries: list[Entry], sharing: list[Entry], limits: str | None
) -> Facts:
    bars = _by_bar(axis, entries)
    drawn = [_outcomes(axis, bars), _latency(axis, bars), _use_by_feed(axis, sharing, model_admin)]
    return {"Requests": charts.render(axis, drawn), "Outlook": limits}


def _by_bar(axis: Axis, entries: list[Entry]) -> list[Amounts]:
    parts: list[list[Amounts]] = [[] for _ in range(axis.span.bars)]
    for each in entries:
        parts[axis.bar_of(each.start)].append(each.amounts)
    return list(map(total, parts))


def _outcomes(axis: Axis, bars: list[Amounts]) -> Chart:
    whole = total(bars)
    series = [
        Series(name, TONES[name], [getattr(bar, name) for bar in bars], charts.number(getattr(whole, name)))
        for name in OUTCOMES
    ]
    return charts.draw(axis, "By outcome", charts.number(whole.requests), series)


def _latency(axis: Axis, bars: list[Amounts]) -> Chart:
    whole = total(bars)
    mean = words.span(whole.seconds / whole.answered) if whole.answered else widgets.NOTHING
    means = [bar.seconds / (bar.answered or 1) for bar in bars]
    series = Series("mean", "busy", means, f"{mean}, slowest {words.span(whole.slowest)}")
    return charts.draw(axis, "Latency", mean, [series], words.span)


def _use_by_feed(axis: Axis, entries: list[Entry], model_admin: OperatorAdmin) -> Chart:
    costs: defaultdict[str, list[float]] = defaultdict(lambda: [0] * axis.span.bars)
    for each in entries:
        costs[feeds.present_name(each.feed)][axis.bar_of(each.start)] += each.amounts.cost
    ranked = sorted(costs, key=lambda path: (-sum(costs[path]), path))
    whole = sum(map(sum, costs.values()))

    def share(values: Sequence[float]) -> str:
        return f"{charts.number(sum(values))} ({sum(values) / (whole or 1):.0%})"

    series = [
        Series(words.short(path), tone, costs[path], share(costs[path]), model_admin.url(FeedState, feed=path))
        for path, tone in zip(ranked, FEED_TONES, strict=False)
    ]
    if rest := ranked[len(FEED_TONES) :]:
        values = [sum(column) for column in zip(*(costs[path] for path in rest), strict=True)]
        series.append(Series(words.counted(len(rest), "other"), "quiet", values, share(values)))
    return charts.draw(axis, "Use of limits, by feed", charts.number(whole), series)
