"""Small pieces of HTML. Whatever they are given is shown as text."""

import json
import re
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any
from urllib.parse import urlencode

from django.apps import apps
from django.contrib.admin import AdminSite
from django.db.models import Model
from django.urls import NoReverseMatch, reverse
from django.utils import timezone
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from logging_json.masking import mask, mask_data
from scheduled_actions.admin.viewer import viewer
from scheduled_actions.conf import conf
from scheduled_actions.engine import clock
from scheduled_actions.operating import words

NOTHING = "–"  # noqa: RUF001
MENTIONED = {
    "batch": "scheduled_actions.Batch",
    "execution": "scheduled_actions.Execution",
    "poll": "pulling.PollState",
    "sync run": "pulling.SyncRun",
    "unit": "workflows.WorkUnit",
}
MENTION = re.compile(rf"\b((?:{'|'.join(MENTIONED)}) #[0-9]{{1,18}})\b", re.IGNORECASE | re.ASCII)
TONES = {
    "good": ("completed", "succeeded", "enabled", "fresh", "alive", "open"),
    "busy": ("running", "polling", "in flight"),
    "warn": (
        "skipped",
        "skipping",
        "expired",
        "throttled",
        "at its limit",
        "stopping",
        "retrying",
        "overdue",
        "waiting",
    ),
    "bad": ("down", "revoked", "failed", "timed_out", "lost", "failing", "broken", "code missing", "stale", "silent"),
}


def tone(state: str) -> str:
    return next((name for name, states in TONES.items() if state in states), "quiet")


def pill(state: str) -> SafeString:
    return format_html('<span class="pl-pill pl-{}">{}</span>', tone(state), state.replace("_", " "))


def stamp(moment: datetime) -> str:
    return f"{moment.astimezone(timezone.get_current_timezone()):%Y-%m-%d %H:%M:%S %Z}"


def when(moment: datetime | None) -> str:
    """Show how long ago, with the time itself on hover."""
    if moment is None:
        return NOTHING
    return format_html(
        '<time datetime="{}" title="{}">{}</time>', moment.isoformat(), stamp(moment), words.relative(moment)
    )


def exactly(moment: datetime | None) -> str | None:
    if moment is None:
        return None
    return format_html('{} <span class="pl-note">{}</span>', stamp(moment), words.relative(moment))


def due(moment: datetime | None, show: Callable[[datetime | None], Any] = when) -> Any:
    """Show a time that should be yet to come."""
    is_late = moment and moment.timestamp() < clock.time() - conf().OVERDUE
    return format_html("{} {}", pill("overdue"), show(moment)) if is_late else show(moment)


def noted(main: object, note: object) -> SafeString:
    return format_html('{}<span class="pl-note pl-below">{}</span>', main, note)


def code(path: str) -> SafeString:
    return format_html('<span title="{}">{}</span>', path, words.short(path))


def cause(error: str) -> SafeString:
    return format_html('<span class="pl-cause">{}</span>', linked(words.summary(error)))


def linked(text: str) -> SafeString:
    """Link each row that a text mentions, as in "execution #7 failed"."""
    parts = enumerate(MENTION.split(text))
    return format_html_join("", "{}", ((link(_url_of_mention(part), part) if i % 2 else part,) for i, part in parts))


def _url_of_mention(mention: str) -> str | None:
    kind, pk = mention.lower().split(" #")
    try:
        return url_of(present.site, apps.get_model(MENTIONED[kind]), pk) if (present := viewer.get()) else None
    except LookupError:  # Its app is not installed.
        return None


def text_block(text: str) -> SafeString | None:
    return format_html('<pre tabindex="0">{}</pre>', linked(mask(text))) if text else None


def json_block(value: Any) -> SafeString | None:
    if value is None or value == {}:
        return None
    return format_html('<pre tabindex="0">{}</pre>', json.dumps(mask_data(value), indent=2, ensure_ascii=False))


def lines(items: Iterable[object]) -> SafeString:
    return format_html_join("", "<div>{}</div>", ((item,) for item in items))


def link(url: str | None, text: object) -> SafeString:
    return format_html('<a href="{}">{}</a>', url, text) if url else format_html("{}", text)


def table(headings: Iterable[str], rows: Iterable[Iterable[object]]) -> SafeString | None:
    headings, cell = list(headings), '<td data-label="{}">{}</td>'  # On a narrow screen, each cell shows its label.
    cells = [(format_html_join("", cell, zip(headings, row, strict=True)),) for row in rows]
    if not cells:
        return None
    return format_html(
        '<div class="pl-table" tabindex="0"><table><thead><tr>{}</tr></thead><tbody>{}</tbody></table></div>',
        format_html_join("", '<th scope="col">{}</th>', ((heading,) for heading in headings)),
        format_html_join("", "<tr>{}</tr>", cells),
    )


def url_of(site: AdminSite, model: type[Model], pk: object = None, view: str = "", /, **query: object) -> str | None:
    """Return the address of a model's list or row, or None if this site lacks it or the viewer may not see it."""
    if not view and (present := viewer.get()) and not present.may_view(model):
        return None
    name = (
        f"admin:{model._meta.app_label}_{model._meta.model_name}_{view or ('changelist' if pk is None else 'change')}"
    )
    try:
        url = reverse(name, args=() if pk is None else (pk,), current_app=site.name)
    except NoReverseMatch:
        return None
    return f"{url}?{urlencode(query)}" if query else url
