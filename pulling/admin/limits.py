"""Shows how much of its limits a provider or an account is using."""

from django.utils.html import format_html

from pulling.models import ProviderState
from pulling.operating.providers import Usage
from scheduled_actions.admin import widgets
from scheduled_actions.engine import clock, limits
from scheduled_actions.operating import words


def use_of_limits(usage: Usage, in_flight: int, pace: float | None = None) -> str:
    """Without a measured `pace`, a limit under a minute is only named. So is one too slow to measure."""
    meters: list[str] = []
    most = usage.max_in_flight
    if usage.pace and usage.pace < 1:
        meters.append(_note(f"up to 1 every {words.span(1 / usage.pace)}"))
    elif usage.pace and pace is None:
        meters.append(_note(f"up to {usage.pace:,.6g}/s"))
    elif usage.pace and pace is not None:
        meters.append(_meter(pace, usage.pace, f"{pace:,.4g} of {usage.pace:,.6g}/s"))
    meters += [_meter(use.used, use.of, f"{use.used:,} of {use.limit}") for use in usage.quotas()]
    for each in usage.allowances().values():
        text = f"{each.remaining:,.0f} left, resets {words.relative(clock.at(each.resets_at))}"
        meters.append(_meter(each.size - each.remaining, each.size, text))
    meters += [_meter(in_flight, most, f"{in_flight:,} of {most:,} in flight")] if most else []
    if isinstance(usage.row, ProviderState):
        each_account = [limit.text for limit in limits.parse(usage.provider.account_rate)]
        each_account += [f"{at_once:,} in flight"] if (at_once := usage.provider.account_max_in_flight) else []
        meters += [_note(f"{', '.join(each_account)} for each account")] if each_account else []
    return widgets.lines(meters) if meters else "No limits"


def _note(text: str) -> str:
    return format_html('<span class="pl-note">{}</span>', text)


def _meter(used: float, of: float, text: str) -> str:
    bar = '<meter value="{}" max="{}" high="{}" optimum="0"></meter> <span class="pl-note">{}</span>'
    return format_html(bar, str(used), str(of), str(of * 0.9), text)
