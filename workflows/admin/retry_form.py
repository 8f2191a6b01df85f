import json
from collections.abc import Sequence
from typing import Any

from django import forms
from django.http import HttpRequest

from scheduled_actions.admin.fields import JsonText
from scheduled_actions.admin.verbs import VerbForm
from workflows.admin.events import SEND
from workflows.models import WorkUnit
from workflows.operating.units import corrected_data, event_data, event_title


class RetryForm(VerbForm):
    """Asks what to do with the event that a unit has failed on. Its answers are the options of `retry`."""

    data = JsonText("The event's JSON. Correct it if it was wrong. A *** that you leave alone keeps its secret.")  # type: ignore[assignment]
    without_event = forms.BooleanField(
        label="Without the event",
        required=False,
        help_text="Drop the event. The unit waits as it did before that came.",
    )

    def fit(self, request: HttpRequest, rows: Sequence[WorkUnit]) -> None:
        self.units, self.event = rows, rows[0].failed_event
        # Whoever corrects an event decides what it says, as its sender does.
        if len(rows) > 1 or (self.event and not request.user.has_perm(SEND)):
            del self.fields["data"]
        elif event := self.event:
            self.fields["data"].label = f"Data of {event_title(event)}"
            self.initial["data"] = json.dumps(event_data(event), indent=2, ensure_ascii=False)
        else:
            self.fields.clear()

    def clean(self) -> dict[str, Any]:
        given = self.cleaned_data
        if given.get("without_event"):
            self.errors.pop("data", None)
            return {"without_event": True}
        if not self.event or "data" not in given or self["data"].data is None:
            return {}
        try:
            data = corrected_data(self.units, given["data"])
        except ValueError as error:
            raise forms.ValidationError({"data": str(error)}) from None
        return {} if data == self.event.data else {"data": data}
