"""What all our admin pages share: a bounded list, and a page for each row that keeps itself up to date."""

from collections.abc import Mapping
from typing import Any, ClassVar

from django.contrib import admin
from django.contrib.admin.utils import unquote
from django.core.exceptions import PermissionDenied
from django.db.models import Model
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.template.response import TemplateResponse
from django.urls import URLPattern

from scheduled_actions.admin import widgets
from scheduled_actions.admin.lists import BoundedList
from scheduled_actions.admin.search import SearchAdmin
from scheduled_actions.admin.time_filter import SINCE, UNTIL
from scheduled_actions.admin.verbs import VerbAdmin
from scheduled_actions.admin.viewer import Viewer, noting_viewer
from scheduled_actions.engine import Ref
from scheduled_actions.models import Cluster, FailedMember

LIVE_HEADER = "Paceline-Live"  # Asks for only the part of a page that changes.

Facts = dict[str, object]


class OperatorAdmin(VerbAdmin, SearchAdmin):
    """Rows are read here, and changed only through verbs."""

    change_list_template = "paceline/list.html"
    list_per_page = 50
    ordering: ClassVar[Any] = ("-pk",)
    sortable_by = ()
    show_facets = admin.ShowFacets.NEVER
    show_full_result_count = False
    empty_text = ""
    job_ref = ""  # How the `ref` of these rows' jobs begins.
    # For each lane whose failures are listed here: the filters that find them and, if those find other rows than
    # the lane's count stands for, what they find.
    failures: Mapping[str, tuple[dict[str, str], str]] = {}

    @property
    def urls(self) -> list[URLPattern]:
        patterns = super().urls
        for pattern in patterns:
            pattern.callback = noting_viewer(self.admin_site, pattern.callback)
        return patterns

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest | None = None) -> bool:
        """Allow the filters alone. Django's default would let a query string probe the columns that hold secrets."""
        name = SINCE if lookup == UNTIL else lookup
        return any(name == getattr(each, "parameter_name", None) for each in self.list_filter)

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> type[BoundedList]:
        return BoundedList

    def get_list_display(self, request: HttpRequest) -> Any:
        if not (verbs := self.verbs_for(request)):
            return self.list_display

        @admin.display(description="")
        def buttons(row: Any) -> str:
            return self.buttons(row, verbs, request.get_full_path())

        return [*self.list_display, buttons]

    def facts(self, row: Any) -> Facts:
        """Return the short facts for a row's page. Empty ones are left out."""
        return {}

    def sections(self, request: HttpRequest, row: Any) -> Facts:
        """Return the long parts of a row's page, under their headings."""
        return {}

    def is_live(self, row: Any) -> bool:
        return True

    def rows_of_failed_jobs(self, jobs: list[FailedMember]) -> dict[int, Model]:
        """Return, by job id, this model's history of those failed jobs that have no `ref`."""
        return {}

    def panels(self, request: HttpRequest) -> Facts:
        """Return this model's parts of the overview, under their headings."""
        return {}

    def operator_admins(self) -> list["OperatorAdmin"]:
        """Return those of all the apps that are on this site."""
        return [each for each in self.admin_site._registry.values() if isinstance(each, OperatorAdmin)]

    def pk_in(self, ref: str | None) -> int | None:
        """Return the key of the row that a job's `ref` names, if that row is of this model."""
        return Ref.parse(ref).id if self.job_ref and ref and ref.startswith(self.job_ref) else None

    def url(self, model: type[Model], pk: object = None, /, **query: object) -> str | None:
        return widgets.url_of(self.admin_site, model, pk, **query)

    def may_view(self, request: HttpRequest, model: type[Model]) -> bool:
        return Viewer(self.admin_site, request).may_view(model)

    def changelist_view(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> HttpResponse:
        title = {"title": str(self.opts.verbose_name_plural).capitalize()}
        return super().changelist_view(request, self.links(request) | title | (extra_context or {}))

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: dict[str, Any] | None = None
    ) -> HttpResponse:
        editable = self.has_change_permission(request)
        if not self.has_view_permission(request) or (request.method == "POST" and not editable):
            raise PermissionDenied
        if (row := self.get_object(request, unquote(object_id))) is None:
            if LIVE_HEADER in request.headers:
                return HttpResponse(f'<p class="pl-empty">This {self.opts.verbose_name} has gone.</p>')
            self.message_user(request, f"That {self.opts.verbose_name} no longer exists.", "warning")
            return HttpResponseRedirect(str(self.url(self.model)))
        self.prepare([row])
        context = {
            "title": self.name_of(row),
            "subtitle": None,
            "row": row,
            "buttons": self.buttons(row, self.verbs_for(request), request.path),
            "facts": _filled(self.facts(row)),
            "sections": _filled(self.sections(request, row)),
            "refresh": self.is_live(row) and "1000",
            "history_url": widgets.url_of(self.admin_site, self.model, row.pk, "history"),
        } | (extra_context or {})
        if editable and LIVE_HEADER not in request.headers:
            return super().change_view(request, object_id, form_url, self.links(request) | context)
        return self.page(request, "paceline/row.html", context)

    def page(self, request: HttpRequest, body: str, context: dict[str, Any]) -> HttpResponse:
        """Render a template inside the admin's frame, or alone for a page that is refreshing itself."""
        request.current_app = self.admin_site.name
        if LIVE_HEADER in request.headers:
            return TemplateResponse(request, body, context)
        frame = self.admin_site.each_context(request) | self.links(request) | {"opts": self.opts, "body": body}
        return TemplateResponse(request, "paceline/page.html", frame | context)

    def links(self, request: HttpRequest) -> dict[str, Any]:
        overview = self.model is not Cluster and self.url(Cluster)
        return {"overview_url": overview, "list_url": self.url(self.model)}


class ReportAdmin(OperatorAdmin):
    """One page, in the place of a model's list and its rows' pages."""

    body = ""

    def report(self, request: HttpRequest) -> dict[str, Any]:
        """Return the context of the template `body`."""
        raise NotImplementedError

    def changelist_view(self, request: HttpRequest, extra_context: dict[str, Any] | None = None) -> HttpResponse:
        if not self.has_view_permission(request):
            raise PermissionDenied
        return self.page(request, self.body, self.report(request) | (extra_context or {}))

    def change_view(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        return HttpResponseRedirect(str(self.url(self.model)))


def _filled(facts: Facts) -> list[tuple[str, object]]:
    return [(name, value) for name, value in facts.items() if value is not None and value != ""]
