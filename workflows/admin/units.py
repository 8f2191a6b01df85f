from collections.abc import Sequence
from typing import Any

from django.apps import apps
from django.contrib import admin
from django.contrib.admin.utils import quote
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils.html import format_html

from scheduled_actions.admin import widgets
from scheduled_actions.admin.base import Facts, OperatorAdmin
from scheduled_actions.admin.lists import choice_filter
from scheduled_actions.admin.time_filter import SINCE, time_filter
from scheduled_actions.engine import Ref
from scheduled_actions.operating import words
from workflows.admin.events import send_url
from workflows.admin.retry_form import RetryForm
from workflows.events import Event
from workflows.jobs import LANE
from workflows.models import QueuedEvent, TimelineEntry, Waiting, WorkUnit
from workflows.models.work_unit import WorkUnitQuerySet
from workflows.operating import verbs
from workflows.operating.events import events_near
from workflows.operating.units import COUNTED, event_data, event_title, note_waits, open_counts
from workflows.work import Work, works

IN_OVERVIEW = 12


def _steps() -> dict[str, str]:
    own = {name for cls in works.choices.values() for name in dir(cls) if callable(getattr(cls, name))}
    return {name: name for name in sorted(own - set(dir(Work)) | {"start"}) if not name.startswith("_")}


class WorkUnitAdmin(OperatorAdmin):
    verbs = [verbs.RETRY, verbs.CANCEL, verbs.RESTART]
    verb_forms = {"retry": RetryForm}
    job_ref = Ref.prefix(WorkUnit.REF_KIND)
    list_display = ["title", "standing", "at_step", "detail", "changed"]
    list_filter = [
        choice_filter("status", lambda: dict(WorkUnit.Status.choices)),
        choice_filter("class", lambda: {path: words.short(path) for path in works.choices}, WorkUnitQuerySet.of),
        choice_filter("step", _steps),
        time_filter("changed", "changed_at"),
    ]
    search_fields = ["key", "subject_id", "name"]
    search_help_text = "Part of the id given to start(), of the primary key of a subject, or of a class."
    indexed_fields = ["key", "subject_id"]
    failures = {LANE: ({"status": WorkUnit.Status.FAILED.value}, "units that are still failed")}
    empty_text = "What workflows.start() starts is listed here."

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return super().get_queryset(request).defer("state", "received", "context")

    def unindexed(self, request: HttpRequest) -> Sequence[str]:
        return [SINCE, "step"] if request.GET.get("status") else [SINCE, "step", "class"]

    def links(self, request: HttpRequest) -> dict[str, Any]:
        return super().links(request) | {"tools": [("Send an event", send_url(self.admin_site, request))]}

    def prepare(self, rows: Sequence[Any]) -> None:
        note_waits(rows)

    @admin.display(description="Unit")
    def title(self, row: WorkUnit) -> str:
        return widgets.noted(row, "" if row.key is None else f"#{row.pk}")

    @admin.display(description="Status")
    def standing(self, row: WorkUnit) -> str:
        lacking = row.missing_code()
        return format_html("{} {}", widgets.pill(row.status), widgets.pill("code missing") if lacking else "")

    @admin.display(description="Step")
    def at_step(self, row: WorkUnit) -> str:
        return row.step

    def detail(self, row: Any) -> str:
        if row.waits:
            return widgets.linked(f"Waits for {' or '.join(map(_wanted, row.waits))}")
        waits = row.step_waits_for and f"Waits for {row.step_waits_for}"
        return widgets.lines(map(widgets.cause, filter(None, [waits, row.error])))

    def changed(self, row: WorkUnit) -> str:
        return widgets.when(row.changed_at)

    def is_live(self, row: WorkUnit) -> bool:
        return row.status in row.OPEN

    def facts(self, row: Any) -> Facts:
        return {
            "Status": self.standing(row),
            "Missing code": ", ".join(row.missing_code()),
            "Step": row.step,
            "Its step waits for": row.step_waits_for,
            "Class": row.name,
            "Id": row.key,
            "Number": f"#{row.pk}",
            "Subject": row.subject_type
            and self._link(row.subject_type, row.subject_id, f"{row.subject_type} {row.subject_id}"),
            "Started": widgets.exactly(row.started_at),
            "Ended" if row.ended_at else "Changed": widgets.exactly(row.ended_at or row.changed_at),
        }

    def sections(self, request: HttpRequest, row: WorkUnit) -> Facts:
        row.refresh_from_db(fields=["state", "received"])
        entries = TimelineEntry.objects.filter(unit=row).order_by("-version", "-pk")[: TimelineEntry.KEPT]
        timeline = [
            (
                widgets.when(each.at),
                each.step,
                widgets.noted(widgets.pill(each.outcome), widgets.cause(each.error)),
                _event(each.event),
                widgets.NOTHING if each.seconds is None else words.span(each.seconds),
            )
            for each in entries
        ]
        return {
            "Error": widgets.text_block(row.error),
            "Waits for": widgets.table(["What", "Then", ""], (self._wait(request, wait) for wait in row.waits)),
            "Queued events": self._queued_events(row) if self.may_view(request, QueuedEvent) else None,
            "The event for its step": _event(row.event),
            "Timeline": widgets.table(["When", "Step", "Outcome", "Event", "Took"], timeline),
            "State": widgets.json_block(row.state),
        }

    def _queued_events(self, row: WorkUnit) -> str | None:
        near = [
            (
                widgets.link(self.url(QueuedEvent, event.pk), event),
                widgets.noted(widgets.when(event.sent_at), event.sent_by and f"by {event.sent_by}"),
                why,
            )
            for event, why in events_near(row)
        ]
        return widgets.table(["Event", "Sent", "Why not taken"], near)

    def _wait(self, request: HttpRequest, wait: Waiting) -> list[object]:
        what = self._link(wait.model, wait.pk, str(wait)) if wait.model else widgets.exactly(wait.at) or str(wait)
        url = wait.type and send_url(self.admin_site, request, type=wait.type, key=wait.key or "")
        then = widgets.noted(wait.then, f"or {wait.on_failure} if it fails" if wait.on_failure else "")
        return [what, then, widgets.link(url, "Send this event") if url else ""]

    def _link(self, label: str, pk: object, text: str) -> str:
        try:
            return widgets.link(self.url(apps.get_model(label), quote(str(pk))), text)
        except LookupError:
            return text

    def panels(self, request: HttpRequest) -> Facts:
        counts = open_counts()
        cut = {status for status, *_ in counts if sum(row[3] for row in counts if row[0] == status) >= COUNTED}
        rows = [
            (
                widgets.link(self.url(WorkUnit, **{"class": name, "step": step, "status": status}), widgets.code(name)),
                step,
                widgets.pill(status),
                f"{count:,}{'+' if status in cut else ''}",
            )
            for status, name, step, count in sorted(counts, key=lambda row: (row[0] != "failed", -row[3]))[:IN_OVERVIEW]
        ]
        return {"Open work units": widgets.table(["Class", "Step", "Status", "Units"], rows)}


def _wanted(wait: Waiting) -> str:
    return f"its time, {words.relative(wait.at)}" if wait.at else str(wait)


def _event(event: Event | None) -> str:
    if not event:
        return ""
    return format_html("{}{}", widgets.linked(event_title(event)), widgets.json_block(event_data(event)) or "")
