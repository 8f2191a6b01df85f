from typing import Any

from django import forms
from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import URLPattern, path

import workflows
from scheduled_actions.admin import widgets
from scheduled_actions.admin.base import Facts, OperatorAdmin
from scheduled_actions.admin.fields import JsonText
from scheduled_actions.operating import audit, words
from workflows.models import QueuedEvent, WorkUnit
from workflows.operating import verbs

SEND = "workflows.send_queuedevent"


class EventForm(forms.Form):
    type = forms.CharField()
    key = forms.CharField(required=False, help_text="Every unit that waits for this type and key gets the event.")
    data = JsonText("JSON, or nothing.")  # type: ignore[assignment]
    queue = forms.BooleanField(required=False, help_text="Keep it for the next unit if none is waiting now.")

    def send(self) -> bool:
        given = self.cleaned_data
        try:
            send = workflows.trigger if given["queue"] else workflows.inform
            send(given["type"], given["data"], key=given["key"] or None)
        except ValueError as error:
            self.add_error(words.subject(error) if words.subject(error) in self.fields else None, str(error))
        return not self.errors


def send_url(site: admin.AdminSite, request: HttpRequest, **query: object) -> str | None:
    return widgets.url_of(site, QueuedEvent, None, "send", **query) if request.user.has_perm(SEND) else None


class QueuedEventAdmin(OperatorAdmin):
    verbs = [verbs.DISCARD]
    list_display = ["title", "sent", "expires"]
    search_fields = ["key"]
    search_help_text = "A whole type, key or id."
    empty_text = "An event that is triggered while no unit waits for it stays here until one does."

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return super().get_queryset(request).defer("data", "context")

    def get_search_results(self, request: HttpRequest, queryset: QuerySet[Any], search_term: str) -> Any:
        if term := search_term.strip():
            queryset = queryset.filter(type=term) | queryset.filter(key=term) | queryset.filter(event_id=term)
        return queryset, False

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
            "Expires": widgets.exactly(row.expires_at),
        }

    def sections(self, request: HttpRequest, row: QueuedEvent) -> Facts:
        return {"Data": widgets.json_block(row.data)}

    def get_urls(self) -> list[URLPattern]:
        send = path("send/", self.admin_site.admin_view(self.send_view), name="workflows_queuedevent_send")
        return [send, *super().get_urls()]

    def send_view(self, request: HttpRequest) -> HttpResponse:
        if not request.user.has_perm(SEND):
            raise PermissionDenied
        initial = {"type": request.GET.get("type"), "key": request.GET.get("key"), "queue": "type" not in request.GET}
        form = EventForm(request.POST if request.method == "POST" else None, initial=initial)
        if not (form.is_valid() and form.send()):
            return self.ask(request, "Send an event", "Send", form)
        event = QueuedEvent(type=form.cleaned_data["type"], key=form.cleaned_data["key"] or None)
        audit.record(request.user, QueuedEvent, None, event, "Sent.", audit.ADDED)
        self.message_user(request, f"Sent “{event}”.", messages.SUCCESS)
        return HttpResponseRedirect((self.may_view(request, WorkUnit) and self.url(WorkUnit)) or request.path)
