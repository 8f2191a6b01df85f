from typing import Any

from django.contrib.admin import SimpleListFilter
from django.contrib.admin.options import IncorrectLookupParameters
from django.contrib.admin.views.main import PAGE_VAR
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.html import format_html

from pulling.feed import feeds
from pulling.models import AccountState
from pulling.operating.feeds import of_feed
from pulling.provider import providers
from pulling.request import Priority
from scheduled_actions.admin import widgets
from scheduled_actions.admin.lists import BEFORE, Narrow, choice_filter
from scheduled_actions.operating.words import short


class AccountFilter(SimpleListFilter):
    """Takes an account as it is typed, since there are too many to offer."""

    title = parameter_name = "account"
    template = "paceline/account_filter.html"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[Any]:
        self.other_parameters = [pair for pair in request.GET.items() if pair[0] not in ("account", PAGE_VAR, BEFORE)]
        return [("", "")]  # A filter with no choices is not shown.

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        if "\0" in (typed := self.value() or ""):
            raise IncorrectLookupParameters
        return queryset.filter(account__in={typed, typed.strip()}) if typed.strip() else queryset


def by_provider(narrow: Narrow) -> type[Any]:
    return choice_filter("provider", lambda: {path: short(path) for path in providers.choices}, narrow)


def owner(path: str, account: str | None) -> str:
    """Show a feed, with the account that it works for."""
    return widgets.code(path) if account is None else format_html("{} · account {}", widgets.code(path), account)


def by_feed(field: str = "feed") -> type[Any]:
    return choice_filter(
        "feed", lambda: {path: short(path) for path in feeds.choices}, lambda rows, path: of_feed(rows, path, field)
    )


def priority_name(priority: int) -> str:
    return next((each.name.capitalize() for each in Priority if each == priority), str(priority))


def account_link(model_admin: Any, account: str | None) -> str | None:
    return None if account is None else widgets.link(model_admin.url(AccountState, account=account), account)
