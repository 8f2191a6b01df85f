"""Lists that cost the same over ten rows and ten million: they never count a table."""

from collections.abc import Callable, Mapping
from typing import Any

from django.contrib.admin import SimpleListFilter
from django.contrib.admin.options import IncorrectLookupParameters
from django.contrib.admin.views.main import ChangeList
from django.core.paginator import Paginator
from django.db.models import QuerySet
from django.http import HttpRequest

from scheduled_actions.operating import listing
from scheduled_actions.operating.words import counted

PAGES_AHEAD = 5
LAST_PAGE = 20_000

Narrow = Callable[[Any, str], QuerySet[Any]]


class BoundedList(ChangeList):
    """Looks a few pages past the present one, and says whether there is more beyond."""

    model_admin: Any

    def get_ordering(self, request: HttpRequest, queryset: QuerySet[Any]) -> list[Any]:
        return list(self.model_admin.get_ordering(request))  # Any other order would have no index.

    def get_results(self, request: HttpRequest) -> None:
        if not 1 <= self.page_num <= LAST_PAGE:
            raise IncorrectLookupParameters
        size = self.list_per_page
        first, reach = (self.page_num - 1) * size, size * PAGES_AHEAD
        ids = list(self.queryset.values_list("pk", flat=True)[first : first + reach + 1])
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
        self.multi_page = self.result_count > size
        self.show_admin_actions = bool(ids)
        self.can_show_all = self.show_all = self.show_full_result_count = False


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
