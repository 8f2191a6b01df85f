from collections.abc import Sequence
from datetime import datetime
from functools import partial
from typing import Any

from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.db import connection
from django.db.models import Exists, OuterRef, QuerySet, Value
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect, JsonResponse
from django.urls import URLPattern, path
from django.utils.html import format_html

from scheduled_actions.admin import widgets
from scheduled_actions.admin.base import Facts, OperatorAdmin
from scheduled_actions.admin.executions import outcome, took
from scheduled_actions.admin.instance_form import ARGUMENTS, InstanceForm, TriggerForm, spec_of
from scheduled_actions.admin.lists import choice_filter, titled
from scheduled_actions.admin.strip import strip
from scheduled_actions.definitions import InstanceDisabled
from scheduled_actions.models import ActionInstance, Execution, Job
from scheduled_actions.operating import editing, executions, verbs, words
from scheduled_actions.operating.instances import (
    RETRY_OPTIONS,
    STATES,
    firings_to_come,
    next_firing,
    state_of,
    trigger_of,
)
from scheduled_actions.operating.verbs import Verb
from scheduled_actions.operating.waiting import awaited_by
from scheduled_actions.options import DEFAULT

RECENT = 15
MOST_GROUPS = 50


def _groups() -> dict[str, str]:
    names = ActionInstance.objects.order_by("group").values_list("group", flat=True).distinct()[:MOST_GROUPS]
    return {name: name for name in names}


def firing(slot: datetime) -> str:
    return f"{slot:%a %Y-%m-%d %H:%M:%S %Z} ({words.relative(slot)})"


class ActionInstanceAdmin(OperatorAdmin):
    verbs = [verbs.RUN, verbs.ENABLE, verbs.DISABLE, verbs.CANCEL_RUNS, verbs.RESET]
    ordering = ("group", "name")
    list_display = ["title", "state", "schedule", "next_run", "recent_runs"]
    list_filter = [
        choice_filter("state", titled(STATES), lambda rows, state: rows.filter(STATES[state])),
        choice_filter("group", _groups),
    ]
    search_fields = ["name", "group", "action"]
    separator = r"[\s/]+"  # An instance is shown as group/name.
    empty_text = "An instance is an action with its parameters and its trigger. Add one here, or declare it in code."
    change_form_template = "paceline/instance_form.html"
    delete_confirmation_template = delete_selected_confirmation_template = "paceline/delete.html"
    fieldsets = [
        (None, {"fields": ["name", "group", "action", "parameters", "seen"]}),
        ("When", {"fields": ["kind", *ARGUMENTS.values(), "timezone"], "classes": ["pl-trigger"]}),
        (
            "Bounds and missed slots",
            {"fields": ["start_at", "end_at", "times", "catch_up", "grace"], "classes": ["collapse"]},
        ),
        ("Running", {"fields": ["concurrency", "timeout", "priority", "queue", "listeners"]}),
        ("Retries", {"fields": [f"retry_{name}" for name in RETRY_OPTIONS], "classes": ["collapse"]}),
        ("Mail", {"fields": ["owners", "watchers"], "classes": ["collapse"]}),
    ]
    has_add_permission = admin.ModelAdmin.has_add_permission
    has_change_permission = admin.ModelAdmin.has_change_permission
    has_delete_permission = admin.ModelAdmin.has_delete_permission

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        rows = super().get_queryset(request).select_related("trigger")
        return rows.annotate(shows_errors=Value(self.may_view(request, Execution)))

    def prepare(self, rows: Sequence[Any]) -> None:
        recent = executions.latest(rows, RECENT)
        with_jobs = ActionInstance.objects.filter(Exists(Job.objects.filter(key=OuterRef("pk"))), pk__in=recent)
        busy = set(with_jobs.values_list("pk", flat=True))
        for row in rows:
            row.recent, row.has_jobs = recent[row.pk], row.pk in busy

    @admin.display(description="Name")
    def title(self, row: ActionInstance) -> str:
        return widgets.noted(row, widgets.code(row.action))

    def state(self, row: Any) -> str:
        trigger, failure = trigger_of(row), row.failing_since and executions.last_failure(row.recent)
        why = (trigger and trigger.problem) or (row.shows_errors and failure and failure.error) or ""
        return widgets.noted(widgets.pill(state_of(row)), widgets.cause(why))

    @admin.display(description="Trigger")
    def schedule(self, row: ActionInstance) -> str:
        return trigger.describe() if (trigger := trigger_of(row)) else "On request"

    def next_run(self, row: ActionInstance) -> str:
        return widgets.due(next_firing(row))

    def recent_runs(self, row: Any) -> str:
        return strip(row.recent, partial(self.url, Execution))

    def facts(self, row: Any) -> Facts:
        trigger = trigger_of(row)
        return {
            "State": self.state(row),
            "Failing since": widgets.exactly(row.failing_since),
            "Skipped": (row.skips and f"{words.counted(row.skips, 'run')} in a row") or None,
            "Trigger": self.schedule(row),
            "Next run": widgets.due(next_firing(row), widgets.exactly),
            "Missed": words.counted(trigger.missed, "slot") if trigger and trigger.missed else None,
            "Recent runs": (row.recent and self.recent_runs(row)) or None,
            "Set up by code": "What you set here lasts until it is reset to the code." if row.is_standing else None,
            "Set over the code's": ", ".join(row.overridden),
        }

    def sections(self, request: HttpRequest, row: Any) -> Facts:
        sections: Facts = {}
        if row.recent and self.may_view(request, Execution):
            runs = [
                (
                    widgets.link(self.url(Execution, run.pk), f"#{run.pk}"),
                    widgets.pill(run.status),
                    widgets.when(run.scheduled_for),
                    took(run),
                    outcome(run),
                )
                for run in row.recent[:5]
            ]
            table = widgets.table(["Execution", "Status", "Due", "Took", "Detail"], runs)
            everything = widgets.link(self.url(Execution, instance=row.pk), "All its executions")
            sections["Latest executions"] = format_html("{}<p>{}</p>", table, everything)
        if not self.has_change_permission(request):
            sections["Settings"] = widgets.json_block(editing.shown(row))
        return sections

    def apply(self, verb: Verb, row: Any, options: dict[str, Any]) -> str | None:
        if verb is not verbs.RUN:
            return super().apply(verb, row, options)
        try:
            run = row.execute()
        except InstanceDisabled:
            return None
        if run.status == Execution.Status.SKIPPED:
            return None
        waits = f" It waits for {awaited}." if (awaited := awaited_by(run.job_ref)) else ""
        return format_html("{} of “{}” is queued.{}", widgets.link(self.url(Execution, run.pk), run), row, waits)

    def get_object(self, request: HttpRequest, object_id: str, from_field: str | None = None) -> Any:
        found = super().get_object(request, object_id, from_field)
        if found and request.method == "POST" and connection.in_atomic_block:  # So that two saves take turns.
            ActionInstance.objects.filter(pk=found.pk).locked().first()
            return super().get_object(request, object_id, from_field)
        return found

    def render_change_form(self, request: HttpRequest, context: dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        context["show_delete"] = not (context["original"] and editing.refusal_to_delete(context["original"]))
        return super().render_change_form(request, context, *args, **kwargs)

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """Return what would go, its count, no missing permissions, and the reasons why it cannot be deleted."""
        going: list[Any] = []
        refusals = []
        for instance in objs:
            runs = editing.live_runs(instance)
            cancelled = [f"{words.counted(runs, 'queued or running execution')}, to be cancelled"] if runs else []
            going += [str(instance), ["Its whole history", *cancelled]]
            if instance.code_values is not None and not instance.declared:
                going[-1].append("Code has registered it. If that code runs again, it makes a new one that is enabled.")
            if refusal := editing.refusal_to_delete(instance):
                refusals.append(refusal)
            elif runs and verbs.CANCEL_RUNS not in self.verbs_for(request):
                refusals.append(f"Deleting {instance} would cancel its runs, which you have no permission to do.")
        return going, {self.opts.verbose_name_plural: len(objs)}, set(), refusals

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        return InstanceForm

    def get_changeform_initial_data(self, request: HttpRequest) -> dict[str, Any]:
        return {}

    def save_model(self, request: HttpRequest, obj: ActionInstance, form: Any, change: bool) -> None:
        form.saved = editing.save(obj, form.edit)

    def construct_change_message(self, request: HttpRequest, form: Any, formsets: Any, add: bool = False) -> Any:
        """Django would compare the form's texts, which differ from the stored values even when nothing is edited."""
        return [{"added": {}}] if add else [{"changed": {"fields": form.saved}}] if form.saved else []

    def response_post_save_add(self, request: HttpRequest, obj: ActionInstance) -> HttpResponseRedirect:
        return self.response_post_save_change(request, obj)

    def response_post_save_change(self, request: HttpRequest, obj: ActionInstance) -> HttpResponseRedirect:
        if row := self.url(ActionInstance, obj.pk):
            return HttpResponseRedirect(row)
        return super().response_post_save_change(request, obj)

    def changeform_view(
        self, request: HttpRequest, object_id: str | None = None, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        preview = {"preview_url": widgets.url_of(self.admin_site, self.model, None, "preview")}
        try:
            return super().changeform_view(request, object_id, form_url, preview | (extra_context or {}))
        except (editing.Refusal, ActionInstance.DoesNotExist) as error:
            # Someone got in between the check and the save.
            self.message_user(request, f"Nothing was saved. {error}", messages.ERROR)
            return HttpResponseRedirect(request.path)

    def get_urls(self) -> list[URLPattern]:
        name = f"{self.opts.app_label}_{self.opts.model_name}_preview"
        return [path("preview/", self.admin_site.admin_view(self.preview_view), name=name), *super().get_urls()]

    def preview_view(self, request: HttpRequest) -> JsonResponse:
        """Put the trigger being typed into words, with the firings that saving it would give."""
        if not (self.has_add_permission(request) or self.has_change_permission(request)):
            raise PermissionDenied
        form, given = TriggerForm(request.GET), request.GET.get
        if not form.is_valid():
            return JsonResponse({"error": " ".join(f"{name}: {errors[0]}" for name, errors in form.errors.items())})
        if (spec := spec_of(form.cleaned_data)) is None:
            return JsonResponse({"words": "It runs only when it is asked to.", "firings": []})
        instance = self.has_change_permission(request) and self.get_object(request, given("id", ""))
        seed = f"{given('group', '').strip() or DEFAULT}/{given('name', '').strip()}"
        try:
            _, row = editing.rehearse(instance or ActionInstance(), spec, seed)
        except editing.Refusal as refusal:
            return JsonResponse({"error": str(refusal)})
        firings = list(map(firing, firings_to_come(row, editing.FIRINGS)))
        return JsonResponse({"words": row.describe(), "firings": firings})
