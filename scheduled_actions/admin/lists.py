"""Lists that cost the same over ten rows and ten million: they never count a table."""

import re
from collections.abc import Callable, Mapping
from functools import partial, reduce
from typing import Any

from django.contrib.admin import SimpleListFilter
from django.contrib.admin.options import IncorrectLookupParameters
from django.contrib.admin.views.main import PAGE_VAR, ChangeList
from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import HttpRequest

from scheduled_actions.admin import scanning
from scheduled_actions.admin.time_filter import TimeFilter
from scheduled_actions.operating import listing
from scheduled_actions.operating.words import counted

PAGES_AHEAD = 5
LAST_PAGE = 20_000
BEFORE = "before"  # The key at which a search that had to stop goes on.
ALL_KEYS = range(2**63 - 1)

Narrow = Callable[[Any, str], QuerySet[Any]]


class BoundedList(ChangeList):
    """Looks a few pages past the present one, and says whether there is more beyond."""

    model: Any
    model_admin: Any
    filter_specs: list[Any]

    def __init__(self, request: HttpRequest, *args: Any, **kwargs: Any) -> None:
        self.before = request.GET.get(BEFORE)
        if self.before is not None and not re.fullmatch("[0-9]{1,18}", self.before):
            raise IncorrectLookupParameters
        super().__init__(request, *args, **kwargs)

    def get_queryset(self, request: HttpRequest, *args: Any, **kwargs: Any) -> QuerySet[Any]:
        for parameters in (self.params, self.filter_params):  # Any other search or filter begins with the newest rows.
            parameters.pop(BEFORE, None)
        rows = super().get_queryset(request, *args, **kwargs)
        return rows.filter(pk__lt=self.before) if self.before else rows

    def get_query_string(self, new_params: Any = None, remove: Any = None) -> str:
        is_paging = new_params and PAGE_VAR in new_params
        return super().get_query_string(new_params | {BEFORE: self.before} if is_paging else new_params, remove)

    def get_ordering(self, request: HttpRequest, queryset: QuerySet[Any]) -> list[Any]:
        return list(self.model_admin.get_ordering(request))  # Any other order would have no index.

    def get_results(self, request: HttpRequest) -> None:
        if not 1 <= self.page_num <= LAST_PAGE:
            raise IncorrectLookupParameters
        size = self.list_per_page
        first, reach = (self.page_num - 1) * size, size * PAGES_AHEAD
        ids, stopped_at = self._find(request, first, first + reach + 1)
        self.older_url = stopped_at and self.get_query_string({BEFORE: stopped_at})
        if first and not ids:  # As when a verb has emptied the last page. Django's redirect would drop the filters.
            self.page_num = 1
            self.get_results(request)
            return
        self.result_list = listing.load(self.root_queryset, ids[:size])
        self.model_admin.prepare(self.result_list)
        self.result_count = self.full_result_count = first + len(ids[:reach])
        self.paginator = Paginator(range(self.result_count), size)
        self.pages = self.paginator.get_elided_page_range(self.page_num)
        self.total = ("More than " if len(ids) > reach else "") + counted(self.result_count, self.opts.verbose_name)
        self.total += " so far" if stopped_at else ""
        self.multi_page = self.result_count > size
        self.show_admin_actions = bool(ids)
        self.can_show_all = self.show_all = self.show_full_result_count = False

    def _find(self, request: HttpRequest, first: int, last: int) -> scanning.Found:
        """Return the keys of this part of the list. Where many rows must be read, its order is newest first."""
        model_admin, keys = self.model_admin, self.queryset.values_list("pk", flat=True)
        in_use = [each for each in self.filter_specs if getattr(each, "chosen", None) or each.value()]
        indexed = [each for each in in_use if each.parameter_name not in model_admin.unindexed(request)]
        if not self.query.strip() and indexed == in_use:
            return scanning.Found(list(keys[first:last]))
        table = self.model._base_manager.all()
        among = reduce(lambda rows, each: each.queryset(request, rows), indexed, self.model.objects.all())
        are_few = scanning.are_few(among)
        if are_few and not (self.query and model_admin.shown_text):
            return scanning.Found(list(keys[first:last]))
        hidden = partial(model_admin.hidden_matches, term=self.query)
        found = scanning.scan(self.queryset, among if are_few else table, self._keys(request), last, hidden)
        whole = model_admin.whole_matches(self.query, self.list_per_page)
        whole = list(keys.filter(pk__in=whole)) if whole else []
        return found._replace(ids=list(dict.fromkeys([*whole, *found.ids]))[first:last])

    def _keys(self, request: HttpRequest) -> range:
        times = (each.keys(request) for each in self.filter_specs if isinstance(each, TimeFilter))
        keys = next((each for each in times if each is not None), ALL_KEYS)
        return range(keys.start, min(keys.stop, int(self.before or keys.stop)))


def choice_filter(name: str, choices: Callable[[], Mapping[str, object]], narrow: Narrow | None = None) -> type[Any]:
    """Return a filter whose choices come from code. Without `narrow`, it compares the field of that name."""

    class Filter(SimpleListFilter):
        title = parameter_name = name
        template = "paceline/filter.html"

        def lookups(self, request: HttpRequest, model_admin: Any) -> list[Any]:
            offered = dict(choices())
            if (value := self.value()) and value not in offered:
                offered[value] = value
            return list(offered.items())

        def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
            if not (value := self.value()):
                return queryset
            try:
                if "\0" not in value:
                    return narrow(queryset, value) if narrow else queryset.filter(**{name: value})
            except (KeyError, ValueError):
                pass
            raise IncorrectLookupParameters

    return Filter


def titled(names: Any) -> Callable[[], dict[str, str]]:
    return lambda: {name: name.capitalize() for name in names}
