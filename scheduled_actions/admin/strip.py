"""An instance's recent executions as bars: colour for the outcome, height for the duration."""

from collections.abc import Callable, Sequence

from django.utils.html import format_html, format_html_join

from scheduled_actions.admin import widgets
from scheduled_actions.admin.executions import took
from scheduled_actions.models import Execution

STEP, HEIGHT, LOWEST = 8, 24, 6
BAR = '<rect class="pl-{}" x="{}" y="{}" width="6" height="{}" rx="1"><title>{}</title></rect>'


def strip(newest_first: Sequence[Execution], url: Callable[[int], str | None]) -> str:
    if not newest_first:
        return widgets.NOTHING
    runs = newest_first[::-1]
    seconds = [max(run.duration.total_seconds(), 0) if run.duration else 0 for run in runs]
    bars = []
    for index, run in enumerate(runs):
        height = round(LOWEST + (HEIGHT - LOWEST) * seconds[index] / (max(seconds) or 1))
        title = f"#{run.pk} {run.get_status_display().lower()}, {took(run)}, due {widgets.stamp(run.scheduled_for)}"
        bar = format_html(BAR, widgets.tone(run.status), index * STEP, HEIGHT - height, height, title)
        bars.append((format_html('<a href="{}" tabindex="-1">{}</a>', to, bar) if (to := url(run.pk)) else bar,))
    return format_html(
        '<svg class="pl-strip" width="{}" height="{}" role="img" aria-label="{}">{}</svg>',
        len(runs) * STEP,
        HEIGHT,
        f"Oldest first: {', '.join(run.status for run in runs)}",
        format_html_join("", "{}", bars),
    )
