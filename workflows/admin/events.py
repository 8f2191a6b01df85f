from typing import Any

from django import forms
from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import URLPattern, path

from scheduled_actions.admin import widgets
from scheduled_actions.admin.base import Facts, OperatorAdmin
from scheduled_actions.admin.fields import JsonText
from scheduled_actions.admin.time_filter import time_filter
from scheduled_actions.operating import audit, words
from workflows.models import QueuedEvent, WorkUnit
from workflows.operating import events, verbs

SEND = "workflows.send_queuedevent"
LEVELS = {"delivered": messages.SUCCESS, "queued": messages.INFO}


class EventForm(forms.Form):
    type = forms.CharField()
    key = forms.CharField(required=False, help_text="Every unit that waits for this type and key gets the event.")
    data = JsonText("JSON, or nothing.")  # type: ignore[assignment]
    id = forms.CharField(
        required=False,
        help_text="The provider's id for the event, if it has one. Then it counts once, whoever sends it.",
    )
    queue = forms.BooleanField(required=False, help_text="Keep it for the next unit if none is waiting now.")

    def send(self, by: str) -> events.Sent | None:
        given = self.cleaned_data
        key, id = given["key"] or None, given["id"] or None
        try:
            return events.send(by, given["type"], given["data"], queue=given["queue"], key=key, id=id)
        except ValueError as error:
            self.add_error(words.subject(error) if words.subject(error) in self.fields else None, str(error))
            return None


def send_url(site: admin.AdminSite, request: HttpRequest, **query: object) -> str | None:
    query["back"] = request.path
    return widgets.url_of(site, QueuedEvent, None, "send", **query) if request.user.has_perm(SEND) else None


class QueuedEventAdmin(OperatorAdmin):
    verbs = [verbs.DISCARD]
    list_display = ["title", "sent", "expires"]
    list_filter = [time_filter("sent", "sent_at")]
    search_fields = ["type", "key", "event_id"]
    search_help_text = "Part of a type, a key or an id."
    indexed_fields = ["event_id"]
    empty_text = "An event that is triggered while no unit waits for it stays here until one does."

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return super().get_queryset(request).defer("data", "context")

    def links(self, request: HttpRequest) -> dict[str, Any]:
        return super().links(request) | {"tools": [("Send an event", send_url(self.admin_site, request))]}

    @admin.display(description="Event")
    def title(self, row: QueuedEvent) -> str:
        return widgets.noted(row, row.event_id or "")

    def sent(self, row: QueuedEvent) -> str:
        return widgets.when(row.sent_at)

    def expires(self, row: QueuedEvent) -> str:
        return widgets.when(row.expires_at)

    def facts(self, row: QueuedEvent) -> Facts:
        return {
            "Type": row.type,
            "Key": row.key,
            "Id": row.event_id,
            "Sent": widgets.exactly(row.sent_at),
            "Sent by": row.sent_by,
            "Expires": widgets.exactly(row.expires_at),
        }

    def sections(self, request: HttpRequest, row: QueuedEvent) -> Facts:
        return {"Why no unit has taken it": self._why_untaken(request, row), "Data": widgets.json_block(row.data)}

    def _why_untaken(self, request: HttpRequest, row: QueuedEvent) -> str | None:
        if not self.may_view(request, WorkUnit):
            return None
        near = [
            (widgets.link(self.url(WorkUnit, unit.pk), unit), " or ".join(map(str, unit.waits)), why)
            for unit, why in events.units_near(row)
        ]
        none = "No unit waits for this type and key, and none was found that waits for the like."
        return widgets.table(["Unit", "Waits for", "Why not taken"], near) or none

    def get_urls(self) -> list[URLPattern]:
        send = path("send/", self.admin_site.admin_view(self.send_view), name="workflows_queuedevent_send")
        return [send, *super().get_urls()]

    def send_view(self, request: HttpRequest) -> HttpResponse:
        if not request.user.has_perm(SEND):
            raise PermissionDenied
        initial = {"type": request.GET.get("type"), "key": request.GET.get("key"), "queue": "type" not in request.GET}
        form = EventForm(request.POST if request.method == "POST" else None, initial=initial)
        if not (form.is_valid() and (sent := form.send(request.user.get_username()))):
            return self.ask(request, "Send an event", "Send", form)
        audit.record(request.user, QueuedEvent, None, sent.event, str(sent), audit.ADDED)
        self.message_user(request, str(sent), LEVELS.get(sent.fate, messages.WARNING))
        return HttpResponseRedirect(self._origin(request))
