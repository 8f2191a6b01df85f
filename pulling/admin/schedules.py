from collections.abc import Sequence
from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from pulling.admin.filters import AccountFilter, account_link, by_feed, owner, priority_name
from pulling.models import Pull, QueuedPull, ScheduledPull
from pulling.models.schedule_ref import KIND
from pulling.operating import failures, verbs, waiting
from pulling.operating.schedules import STATES, state_of
from scheduled_actions import CronTrigger, IntervalTrigger, standing
from scheduled_actions.admin import widgets
from scheduled_actions.admin.base import Facts, OperatorAdmin
from scheduled_actions.admin.lists import choice_filter, titled
from scheduled_actions.engine import Ref, storable

MOST_REQUESTS = 50


class PaceForm(forms.Form):
    every = forms.CharField(
        required=False, help_text="Seconds, or ISO 8601 such as PT10M. It counts from the last tick."
    )
    trigger = forms.CharField(
        label="Or by cron", required=False, help_text="A cron expression, in the site's time zone."
    )
    priority = forms.IntegerField(
        required=False,
        min_value=-storable.LARGEST_INTEGER,
        max_value=storable.LARGEST_INTEGER,
        help_text="Lower goes first: highest is -200, high -100, medium 0, low 100 and lowest 200.",
    )

    def clean_every(self) -> float | None:
        return self._read("every", lambda text: IntervalTrigger(text).every)

    def clean_trigger(self) -> CronTrigger | None:
        return self._read("trigger", CronTrigger)

    def clean(self) -> None:
        given = {name for name, value in self.cleaned_data.items() if value is not None}
        if {"every", "trigger"} <= given:
            self.add_error("trigger", "Give an interval or a cron expression, not both.")
        elif not given and not self.errors:
            self.add_error(None, "Give a new pace, a new priority, or both.")

    def _read(self, name: str, read: Any) -> Any:
        try:
            return read(self.cleaned_data[name]) if self.cleaned_data[name] else None
        except ValueError as error:
            raise forms.ValidationError(str(error)) from None


class ScheduledPullAdmin(OperatorAdmin):
    verbs = [verbs.TICK, verbs.RESCHEDULE, verbs.RESET, verbs.ENABLE, verbs.DISABLE, verbs.UNSCHEDULE]
    verb_forms = {"reschedule": PaceForm}
    job_ref = Ref.prefix(KIND)
    ordering = ("feed", "key", "account_digest")
    list_display = ["title", "state", "schedule", "next_tick"]
    list_filter = [
        choice_filter("state", titled(STATES), lambda rows, state: rows.filter(STATES[state])),
        by_feed(),
        AccountFilter,
    ]
    search_fields = ["key", "feed", "account"]
    search_help_text = "Part of a key, a feed or an account."
    empty_text = "What a feed's schedule() sets up is listed here."

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return super().get_queryset(request).defer("stored_templates", "context")

    def prepare(self, rows: Sequence[Any]) -> None:
        failures.note_on_schedules(rows)
        marked = ScheduledPull.objects.filter(standing.condition(), pk__in=[row.pk for row in rows if row.set_up_at])
        ids = set(marked.values_list("pk", flat=True))
        for row in rows:
            row.is_standing = row.pk in ids

    @admin.display(description="Key")
    def title(self, row: ScheduledPull) -> str:
        return widgets.noted(row.key, owner(row.feed, row.account))

    def state(self, row: Any) -> str:
        cause = row.problem or row.error or failures.in_words(row.failure)
        return widgets.noted(widgets.pill(state_of(row)), widgets.cause(cause))

    @admin.display(description="Pace")
    def schedule(self, row: ScheduledPull) -> str:
        return widgets.noted(row.describe(), "" if row.priority is None else f"Priority: {priority_name(row.priority)}")

    def next_tick(self, row: ScheduledPull) -> str:
        return widgets.due(row.next_at if row.enabled and not row.problem else None)

    def facts(self, row: Any) -> Facts:
        return {
            "State": self.state(row),
            "Its pulls wait for": waiting.hold_on(row.feed, row.account),
            "Feed": widgets.link(self.url(Pull, feed=row.feed), row.feed),
            "Account": account_link(self, row.account),
            "Pace": self.schedule(row),
            "Set up by code": "At each start. So it can be disabled, but not cancelled." if row.is_standing else None,
            "Set over the code's": ", ".join(row.overridden),
            "Next tick": widgets.due(row.next_at, widgets.exactly) if row.enabled else None,
            "Last tick": widgets.exactly(row.last_slot),
            "Ticks": f"{row.fired:,}, and {row.missed:,} missed" if row.missed else f"{row.fired:,}",
            "Queue": widgets.link(self.url(QueuedPull, feed=row.feed), "Its feed's queued pulls"),
        }

    def sections(self, request: HttpRequest, row: ScheduledPull) -> Facts:
        try:
            requests = [f"{each.method} {each.shown_url}" for each in row.requests]
        except (KeyError, TypeError):
            requests = ["They cannot be read."]
        rest = [f"and {len(requests) - MOST_REQUESTS:,} more"] if len(requests) > MOST_REQUESTS else []
        listed = "\n".join(requests[:MOST_REQUESTS] + rest)
        return {
            "Error": widgets.text_block(row.problem or row.error),
            "Requests": widgets.text_block(listed) or "The feed supplies them at each tick.",
        }
