import dataclasses
from argparse import ArgumentParser, Namespace
from typing import Any

from django.db.models import QuerySet

import workflows
from scheduled_actions.operating.command import OperatorCommand, filled, json_text, lowered, row_id
from scheduled_actions.operating.typed import pick
from workflows import state
from workflows.models import QueuedEvent, WorkUnit
from workflows.operating import events, records, units, verbs
from workflows.operating.units import corrected_data
from workflows.work import works

NAMED = "The id given to start(), or else a unit's number."


class Command(OperatorCommand):
    help = "List, start, retry and cancel work units, and send them events."

    def define(self) -> None:
        _add_filters(self.subcommand("list", self.list_units, "List units, newest first.", lists=True))
        self.subcommand("show", self.show, "Show a unit, with its timeline.").add_argument("unit", help=NAMED)
        start = self.subcommand("start", self.start, "Start a unit.")
        start.add_argument("workflow", help="Its class.")
        start.add_argument("--state", type=json_text, default={}, help="Its fields, as a JSON object.")
        start.add_argument("--id", help="A second start with this id gives the first unit.")
        for name, help in {"retry": "Let failed units go on.", "cancel": "Cancel units."}.items():
            change = self.subcommand(name, self.change, help)
            change.add_argument("units", nargs="*", help=NAMED)
            _add_filters(change)
            if name == "retry":
                event = change.add_mutually_exclusive_group().add_argument
                event("--data", type=json_text, default=..., help="JSON, in place of that of one unit's event.")
                event("--without-event", action="store_true", help="Drop the event, and wait as before it.")
        restart = self.subcommand("restart", self.restart, "Run ended units again from their first step.")
        restart.add_argument("units", nargs="+", help=NAMED)
        for name, fate in {"trigger": "queued", "inform": "dropped"}.items():
            send = self.subcommand(name, self.send, f"Send an event, which is {fate} if no unit waits for it.")
            send.add_argument("type")
            send.add_argument("--key")
            send.add_argument("--data", type=json_text, help="JSON.")
            send.add_argument("--id", help="An id counts once.")
            if name == "trigger":
                send.add_argument("--expires", help="Seconds, or ISO 8601 such as PT10M.")
        self.subcommand("events", self.events, "List queued events.", lists=True).add_argument("--type")
        self.subcommand("discard", self.discard, "Discard queued events.").add_argument("ids", type=row_id, nargs="+")

    def list_units(self, given: Namespace) -> None:
        rows = _filtered(given).defer("state", "received", "context").order_by("-pk")
        columns = ["id", "name", "key", "status", "step", "waits_for", "error"]
        self.print_rows(rows, records.unit_summary, columns, units.note_waits)

    def show(self, given: Namespace) -> None:
        self.print_row(records.unit_record(_named(given.unit)))

    def start(self, given: Namespace) -> None:
        cls: Any = works.choices[pick(given.workflow, works.choices, "workflow")]
        if not isinstance(given.state, dict):
            raise ValueError("--state must be a JSON object.")
        if unknown := given.state.keys() - getattr(cls, "__dataclass_fields__", {}).keys():
            raise ValueError(f"--state: {cls.__name__} has no field {min(unknown)}.")
        fields = dataclasses.fields(cls) if dataclasses.is_dataclass(cls) else ()
        required = [field.name for field in fields if field.default is field.default_factory is dataclasses.MISSING]
        if missing := [name for name in required if name not in given.state]:
            raise ValueError(f"--state needs {', '.join(missing)}.")
        exists = given.id is not None and WorkUnit.objects.filter(key=given.id).exists()
        unit = workflows.start(state.load(cls, given.state), id=given.id)
        said = f"{unit} has that id already, so nothing was started." if exists else f"{unit} is {unit.status}."
        units.note_waits([unit])
        self.emit(records.unit_summary(unit) | {"started": not exists}, [said])

    def change(self, given: Namespace) -> None:
        if not (given.units or given.workflow or given.status or given.step):
            raise ValueError("Say which units: name them, or give --class, --status or --step.")
        rows, retrying = _filtered(given), given.subcommand == "retry"
        if given.units:
            rows = rows.filter(pk__in=[_named(text).pk for text in given.units])
        else:
            rows = rows.filter(status__in=[WorkUnit.Status.FAILED] if retrying else WorkUnit.OPEN)
        if not retrying:
            return self.apply(verbs.CANCEL, rows)
        data = given.data if given.data is ... else corrected_data(list(rows[:2]), given.data)
        return self.apply(verbs.RETRY, rows, data=data, without_event=given.without_event)

    def restart(self, given: Namespace) -> None:
        self.apply(verbs.RESTART, WorkUnit.objects.filter(pk__in=[_named(text).pk for text in given.units]))

    def send(self, given: Namespace) -> None:
        options: Any = {"queue": given.subcommand == "trigger", "expires": getattr(given, "expires", None)}
        sent = events.send("a command", given.type, given.data, key=given.key, id=given.id, **options)
        self.emit({"waiting": sent.waiting, "fate": sent.fate}, [str(sent)])

    def events(self, given: Namespace) -> None:
        rows = QueuedEvent.objects.filter(**{"type": given.type} if given.type else {}).order_by("-pk")
        self.print_rows(rows, records.event_record, ["id", "type", "key", "sent_at", "expires_at"])

    def discard(self, given: Namespace) -> None:
        self.apply(verbs.DISCARD, self.these(QueuedEvent.objects.all(), given.ids))


def _add_filters(parser: ArgumentParser) -> None:
    parser.add_argument("--class", dest="workflow", type=filled)
    parser.add_argument("--status", type=lowered, choices=WorkUnit.Status.values)
    parser.add_argument("--step", type=filled)


def _filtered(given: Namespace) -> QuerySet[Any]:
    rows = WorkUnit.objects.filter(**{name: value for name in ("status", "step") if (value := getattr(given, name))})
    if not (path := given.workflow):
        return rows
    stored = WorkUnit.objects.filter(status__in=WorkUnit.Status.values, name=path)
    return rows.of(pick(path, works.choices, "workflow", stored=stored.exists))


def _named(text: str) -> WorkUnit:
    keyed = WorkUnit.objects.filter(key=text).first()
    numbered = text.strip().removeprefix("#").isdecimal() and WorkUnit.objects.filter(pk=row_id(text)).first()
    if keyed and numbered and keyed != numbered:
        raise ValueError(f"{text} is the number of one unit and the id of another: say #{numbered.pk} or #{keyed.pk}.")
    if not (unit := keyed or numbered):
        raise ValueError(f"There is no unit {text}.")
    return unit
