"""Finds the rows that hold every typed word, anywhere in their texts and in any case."""

import re
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

from django.contrib import admin
from django.contrib.admin.helpers import ACTION_CHECKBOX_NAME
from django.contrib.admin.views.main import SEARCH_VAR
from django.db.models import Q, QuerySet
from django.db.models.functions import Lower
from django.db.models.lookups import Contains
from django.http import HttpRequest, HttpResponse

from scheduled_actions.admin.time_filter import SINCE
from scheduled_actions.operating import listing

MOST_WORDS = 10


def holds(word: str, *texts: Any) -> Q:
    """`icontains` would follow our columns' exact collation on MySQL. SQLite knows the case of ASCII letters alone."""
    forms = {word.lower()} if word.isascii() else {word, word.lower(), word.upper(), word.title()}
    return Q(*(Contains(Lower(text), form) for text in texts for form in forms), _connector=Q.OR)


def number_in(word: str) -> int | None:
    return int(word[1:]) if re.fullmatch("#[0-9]{1,18}", word) else None


class SearchAdmin(admin.ModelAdmin):
    indexed_fields: Sequence[str] = ()  # A row that has the whole search in one of these is found however old it is.
    separator = r"\s+"
    # Where a searched column may hold secrets: gives a row's text as it is shown. A match must be in that too.
    shown_text: Callable[[Any], str] | None = None

    def prepare(self, rows: Sequence[Any]) -> None:
        """Fetch, for all these rows at once, whatever else showing them takes."""

    def matches(self, word: str) -> Q:
        return holds(word, *self.search_fields)

    def get_search_results(self, request: HttpRequest, queryset: QuerySet[Any], search_term: str) -> Any:
        for word in self._words(search_term):
            number = number_in(word)
            queryset = queryset.filter(self.matches(word) if number is None else self.matches(word) | Q(pk=number))
        return queryset, False

    def unindexed(self, request: HttpRequest) -> Sequence[str]:
        """Name the filters that no index serves, given the request's others."""
        return [SINCE]

    def whole_matches(self, term: str, most: int) -> list[int]:
        ids, term = [number] if (number := number_in(term.strip())) else [], term.strip()
        for name in self.indexed_fields if term else ():
            ids += self.model._base_manager.filter(**{name: term}).values_list("pk", flat=True)[:most]
        return ids

    def hidden_matches(self, ids: Sequence[int], term: str) -> set[int]:
        """Return those of these rows that match only by what is masked, so that a search cannot spell out a secret."""
        if not (self.shown_text and (wanted := [word.lower() for word in self._words(term)])):
            return set()
        hidden, rest = set(), iter(ids)
        while some := list(islice(rest, listing.BATCH)):
            self.prepare(rows := listing.load(self.model.objects.all(), some))
            for row in rows:
                text = self.shown_text(row).lower()
                if not all(word in text or number_in(word) == row.pk for word in wanted):
                    hidden.add(row.pk)
        return hidden

    def response_action(
        self, request: HttpRequest, queryset: QuerySet[Any], *args: Any, **kwargs: Any
    ) -> HttpResponse | None:
        if self.shown_text and (term := request.GET.get(SEARCH_VAR)):
            ticked = queryset.filter(pk__in=request.POST.getlist(ACTION_CHECKBOX_NAME))
            chosen = ticked if request.POST.get("select_across", "0") == "0" else queryset
            queryset = queryset.exclude(pk__in=self.hidden_matches(list(chosen.values_list("pk", flat=True)), term))
        return super().response_action(request, queryset, *args, **kwargs)

    def _words(self, term: str) -> list[str]:
        return list(filter(None, re.split(self.separator, term)))[:MOST_WORDS]
