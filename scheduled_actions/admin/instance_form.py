"""The form of an instance. It only gathers values: `editing` judges them."""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any

from django import forms
from django.utils.text import Truncator
from django.utils.timezone import get_default_timezone

from scheduled_actions.admin.fields import JsonText
from scheduled_actions.definitions import Concurrency, actions, listeners
from scheduled_actions.models import ActionInstance
from scheduled_actions.operating import editing
from scheduled_actions.operating.instances import RETRY_OPTIONS
from scheduled_actions.triggers.options import to_zone

KINDS = {"": "None: run on request only", "cron": "Cron expression", "interval": "Interval", "once": "Once"}
ARGUMENTS = {"cron": "expression", "interval": "every", "once": "at"}
MOMENTS = ("at", "start_at", "end_at")
TRIGGER_OPTIONS = ("timezone", "start_at", "end_at", "times", "catch_up", "grace")
DURATION = "Seconds, or ISO 8601 such as PT10M."
CHANGED_MEANWHILE = (
    "Nothing was saved: this instance has been changed since you opened it. "
    "The form now holds those changes beside yours. Check it, and save again."
)


def _text(help_text: str = "", label: str | None = None, **options: Any) -> forms.CharField:
    widget = forms.TextInput({"class": "vTextField"})
    return forms.CharField(label=label, help_text=help_text, widget=widget, **{"required": False, **options})


class TriggerForm(forms.Form):
    kind = forms.ChoiceField(label="Trigger", choices=list(KINDS.items()), required=False)
    expression = _text("Five fields (30 2 * * *), or six or seven with seconds first (0 30 2 * * ?).")
    every = _text(DURATION)
    at = _text("Such as 2030-01-31 09:00, in the time zone below.")
    timezone = _text("Such as Europe/Berlin. Empty means the site's.", "Time zone")
    start_at = _text("Such as 2030-01-31 09:00.")
    end_at = _text()
    times = forms.IntegerField(required=False, help_text="Firings in all.")
    catch_up = forms.IntegerField(required=False, help_text="Missed slots to run after an outage; 1 if empty.")
    grace = _text(f"Skip a slot that is later than this. {DURATION}")


class InstanceForm(TriggerForm, forms.ModelForm):
    name = _text(required=True)
    group = _text()
    action = forms.ChoiceField()
    parameters = JsonText("A JSON object. A secret shows as ***, and is kept if you leave it so.")
    concurrency = forms.ChoiceField(label="If still running", choices=Concurrency.choices)
    timeout = _text(f"For each try. {DURATION}")
    priority = forms.IntegerField(required=False, help_text="Lower runs first.")
    queue = _text()
    listeners = forms.MultipleChoiceField(required=False, widget=forms.CheckboxSelectMultiple)
    retry_times = forms.IntegerField(label="Retries", required=False, help_text="Tries after the first.")
    retry_delay = _text(f"Before the first retry. {DURATION}", "Delay")
    retry_factor = forms.FloatField(label="Factor", required=False, help_text="Each wait is this many times the last.")
    retry_max_delay = _text(DURATION, "Longest delay")
    retry_jitter = forms.FloatField(label="Jitter", required=False, help_text="From 0 to 1.")
    owners = _text("Addresses, with commas between. They hear when it starts failing, and when it recovers.")
    watchers = _text("They get a copy.")
    seen = forms.JSONField(required=False, widget=forms.HiddenInput)  # What the fields held when it was opened.

    class Meta:
        model = ActionInstance
        fields = ()

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial = _initial(editing.shown(self.instance))
        self._offer("action", ["", *actions.choices, self.instance.action])
        self._offer("listeners", [*listeners.choices, *self.initial["listeners"]])
        if self.instance.is_standing:
            for name in editing.IDENTITY:
                self.fields[name].disabled, self.fields[name].help_text = True, "Set by the code."
        elif self.instance.code_values is not None:
            self.fields["name"].help_text = "Code has registered it by this name, and may make another if it changes."
        self.initial["seen"] = {name: _as_text(self.initial.get(name)) for name in self.fields if name != "seen"}
        self._changed_by_others = self._take_in_changes() if self.is_bound and self.instance.pk else []

    def _take_in_changes(self) -> list[str]:
        """Describe what others have saved since the form was opened, and put it in the fields that were left alone."""
        try:
            seen = dict(json.loads(self.data.get("seen", "{}")))
        except (ValueError, TypeError, RecursionError):
            seen = {}
        data: Any = self.data.copy()  # type: ignore[attr-defined]
        changes = []
        for name, now in self.initial["seen"].items():
            if (before := seen.get(name, now)) == now:
                continue
            change = f"{self[name].label} was {_quoted(before)}, and is now {_quoted(now)}."
            if (typed := _as_text(self[name].data)) == before:
                data.setlist(name, self.initial[name] if name == "listeners" else [now])
            elif typed != now:
                change += " Saving again replaces that with yours."
            changes.append(change)
        data["seen"] = json.dumps(self.initial["seen"])
        self.data = data
        return changes

    def _offer(self, name: str, paths: list[str]) -> None:
        field: Any = self.fields[name]
        field.choices = [(path, path or "---------") for path in dict.fromkeys(paths)]

    def _post_clean(self) -> None:
        """Leave the instance as it is stored, which is what `change` compares the edit with."""

    def clean(self) -> None:
        for message in self._changed_by_others and [CHANGED_MEANWHILE, *self._changed_by_others]:
            self.add_error(None, message)
        if self.errors:
            return
        given = self.cleaned_data
        retry = {name: value for name in RETRY_OPTIONS if (value := given[f"retry_{name}"]) not in (None, "")}
        if not given["kind"] and any(given[name] and name in self.changed_data for name in ARGUMENTS.values()):
            self.add_error("kind", "Choose the kind of trigger, or clear its time.")
            return
        if retry and "times" not in retry:
            self.add_error("retry_times", "Give the number of retries, or clear the other retry fields.")
            return
        changes = {name: given[name] for name in ("name", "group", "action", "parameters", "listeners", "queue")} | {
            "concurrency": given["concurrency"],
            "timeout": given["timeout"] or None,
            "priority": given["priority"] or 0,
            "owners": re.findall(r"[^\s,;]+", given["owners"]),
            "watchers": re.findall(r"[^\s,;]+", given["watchers"]),
            "retry": retry if "times" in retry else None,
            "trigger": spec_of(given),
        }
        try:
            self.edit = editing.check(self.instance, changes)
        except editing.Refusal as refusal:
            names = [f"{refusal.field}_{refusal.part}", refusal.part, refusal.field, ARGUMENTS.get(given["kind"])]
            self.add_error(next((name for name in names if name in self.fields), None), str(refusal))


def spec_of(given: Mapping[str, Any]) -> dict[str, Any] | None:
    """Return the stored form of the trigger that a `TriggerForm` describes."""
    if not given["kind"]:
        return None
    spec = {name: given[name] for name in ("kind", ARGUMENTS[given["kind"]], *TRIGGER_OPTIONS)}
    spec = {name: value for name, value in spec.items() if value not in (None, "")}
    return spec | {name: _in_zone(spec[name], given["timezone"]) for name in MOMENTS if name in spec}


def _in_zone(text: str, zone_name: str) -> str:
    with suppress(ValueError, OverflowError):  # The trigger says what is wrong.
        zone = to_zone(zone_name) if zone_name else get_default_timezone()
        moment = datetime.fromisoformat(text.upper())
        return (moment.astimezone(zone) if moment.tzinfo else moment.replace(tzinfo=zone)).isoformat(" ")
    return text


def _on_the_clock(text: str, zone_name: str) -> str:
    """Leave out the offset, which would be wrong for another date, unless the clock shows this time twice."""
    exact = _in_zone(text, zone_name)
    plain = re.sub(r"[+-]\d\d:\d\d$", "", exact)
    return plain if _in_zone(plain, zone_name) == exact else exact


def _as_text(value: Any) -> str:
    """Give a field's value in a form that is the same before and after its way through a browser."""
    text = ", ".join(sorted(value)) if isinstance(value, list) else "" if value is None else str(value)
    return text.replace("\r\n", "\n").strip()


def _quoted(text: object) -> str:
    return f"“{Truncator(' '.join(str(text).split())).chars(200)}”" if text else "empty"


def _initial(shown: dict[str, Any]) -> dict[str, Any]:
    spec = shown["trigger"] if isinstance(shown["trigger"], dict) else {}
    values = shown | spec | {f"retry_{name}": value for name, value in (shown["retry"] or {}).items()}
    values |= {name: _on_the_clock(str(spec[name]), spec.get("timezone", "")) for name in MOMENTS if name in spec}
    values |= {name: ", ".join(map(str, shown[name])) for name in ("owners", "watchers")}
    values["parameters"] = json.dumps(shown["parameters"], indent=2, ensure_ascii=False) if shown["parameters"] else ""
    return {name: int(v) if isinstance(v, float) and v.is_integer() else v for name, v in values.items()}
