from typing import Any

from pulling.feed import feeds
from pulling.operating.feeds import of_feed
from pulling.provider import providers
from pulling.request import Priority
from scheduled_actions.admin.lists import choice_filter
from scheduled_actions.operating.words import short

by_provider = choice_filter(
    "provider",
    lambda: {path: short(path) for path in providers.choices},
    lambda rows, path: rows.filter(queue__in=providers.names(path)),
)


def by_feed(field: str = "feed") -> type[Any]:
    return choice_filter(
        "feed", lambda: {path: short(path) for path in feeds.choices}, lambda rows, path: of_feed(rows, path, field)
    )


def priority_name(priority: int) -> str:
    return next((each.name.capitalize() for each in Priority if each == priority), str(priority))
