from argparse import Namespace
from typing import Any

from django.core.management.base import CommandError
from django.db.models import Q, QuerySet
from django.db.models.functions import Lower
from django.db.models.lookups import Exact

from scheduled_actions import queue
from scheduled_actions.models import ActionInstance, Execution
from scheduled_actions.operating import editing, executions, terminal, verbs, words
from scheduled_actions.operating.command import OperatorCommand, json_text, lowered, row_id
from scheduled_actions.operating.following import follow
from scheduled_actions.operating.instances import STATES
from scheduled_actions.operating.records import execution_record, execution_summary, instance_record
from scheduled_actions.operating.waiting import awaited_by

NAMED = "An instance's name, group/name or id."


class Command(OperatorCommand):
    help = "List, run, enable, disable and cancel actions."

    def define(self) -> None:
        listing = self.subcommand("list", self.list_instances, "List instances.", lists=True)
        listing.add_argument("--group")
        listing.add_argument("--state", type=lowered, choices=STATES)
        self.subcommand("show", self.show, "Show an instance.").add_argument("name", help=NAMED)
        run = self.subcommand("run", self.run, "Queue a run of an instance.")
        run.add_argument("name", help=NAMED)
        run.add_argument("--parameters", type=json_text, help="A JSON object, laid over the instance's own.")
        run.add_argument("--delay", help="Seconds, or ISO 8601 such as PT10M.")
        run.add_argument("--wait", action="store_true", help="Follow its log, and exit 0 only if it completes.")
        for name, help in {"enable": "Enable instances.", "disable": "Disable instances."}.items():
            self.subcommand(name, self.switch, help).add_argument("names", nargs="+", help=NAMED)
        reset = self.subcommand("reset", self.reset, "Give what operators have set back to the code.")
        reset.add_argument("names", nargs="+", help=NAMED)
        retry = self.subcommand("retry", self.retry, "Run failed executions again, with their parameters and slots.")
        retry.add_argument("ids", type=row_id, nargs="+", metavar="ID")
        cancel = self.subcommand("cancel", self.cancel, "Cancel queued and running executions.")
        which = cancel.add_mutually_exclusive_group(required=True)
        which.add_argument("name", nargs="?", help=NAMED)
        which.add_argument("--execution", type=row_id, nargs="+", metavar="ID")
        for name, help in {"pause": "Start nothing more of a queue.", "resume": "Let a paused queue go on."}.items():
            self.subcommand(name, self.pause_or_resume, help).add_argument("queue")
        self.subcommand("delete", self.delete, "Delete an instance, its runs and history.").add_argument(
            "name", help=NAMED
        )
        history = self.subcommand("executions", self.history, "List executions, newest first.", lists=True)
        history.add_argument("name", nargs="?", help=NAMED)
        history.add_argument("--status", type=lowered, choices=executions.STATUSES)
        one = self.subcommand("execution", self.execution, "Show an execution, with its log.")
        one.add_argument("id", type=row_id)
        one.add_argument("--wait", action="store_true", help="Follow its log, and exit 0 only if it completes.")

    def list_instances(self, given: Namespace) -> None:
        rows = ActionInstance.objects.select_related("trigger").filter(STATES.get(given.state, Q()))
        rows = rows.filter(group=given.group.strip()) if given.group else rows
        columns = ["id", "group", "name", "state", "schedule", "next_at"]
        self.print_rows(rows.order_by("group", "name"), instance_record, columns)

    def show(self, given: Namespace) -> None:
        self.print_row(instance_record(_named(given.name)))

    def run(self, given: Namespace) -> None:
        instance = _named(given.name)
        execution = instance.execute(editing.unmask(given.parameters, instance.parameters), delay=given.delay)
        if given.wait:
            return self._follow(execution)
        record = execution_record(execution)
        waits = f" It waits for {record['waits_for']}." if record["waits_for"] else ""
        self.emit(record, [f"{execution} of {instance} is {execution.status}.{waits}"])
        if execution.status == Execution.Status.SKIPPED:
            raise CommandError(execution.error)
        return None

    def switch(self, given: Namespace) -> None:
        verb = verbs.ENABLE if given.subcommand == "enable" else verbs.DISABLE
        self.apply(verb, _all_named(given.names), must_change=False)

    def reset(self, given: Namespace) -> None:
        self.apply(verbs.RESET, _all_named(given.names), must_change=False)

    def retry(self, given: Namespace) -> None:
        self.apply(verbs.RETRY, self.these(Execution.objects.all(), given.ids))

    def cancel(self, given: Namespace) -> None:
        if given.execution:
            self.apply(verbs.CANCEL, self.these(Execution.objects.all(), given.execution))
        else:
            self.apply(verbs.CANCEL_RUNS, ActionInstance.objects.filter(pk=_named(given.name).pk))

    def pause_or_resume(self, given: Namespace) -> None:
        named, pausing = queue(given.queue), given.subcommand == "pause"
        changed = named.paused != pausing
        named.pause() if pausing else named.resume()
        state = f"{'now' if changed else 'already'} paused" if pausing else "resumed" if changed else "not paused"
        self.emit({"matched": 1, "changed": int(changed)}, [f"The queue {named.name} is {state}."])

    def delete(self, given: Namespace) -> None:
        instance = _named(given.name)
        if refusal := editing.refusal_to_delete(instance):
            raise ValueError(refusal)
        runs = editing.live_runs(instance)
        instance.delete()
        cancelled = f" Cancelled {words.counted(runs, 'run')}." if runs else ""
        self.emit({"matched": 1, "changed": 1}, [f"Deleted {instance} and its history.{cancelled}"])

    def history(self, given: Namespace) -> None:
        if given.name:
            rows = executions.of_instance(_named(given.name), given.status)
        else:
            rows = executions.with_status(Execution.objects.all(), given.status)
        columns = ["id", "instance", "action", "status", "scheduled_for", "seconds", "error"]
        self.print_rows(rows.defer(*executions.HEAVY).order_by("-pk"), execution_summary, columns)

    def execution(self, given: Namespace) -> None:
        execution = self.one(Execution.objects.all(), given.id)
        self._follow(execution) if given.wait else self.print_row(execution_record(execution))

    def _follow(self, execution: Execution) -> None:
        self.note(f"Waiting for {execution}. Interrupting this leaves it going.")
        if awaited := awaited_by(execution.job_ref):
            self.note(f"It waits for {awaited}.")
        for news in follow(execution.pk):
            for line in news.lines:
                self.note(line) if self.as_json else self.stdout.write(terminal.printable(line))
            self.stdout.flush()
            if news.progress:
                self.note(f"Progress: {news.progress}")
            execution = news.execution
        record = execution_record(execution)
        self.emit(record, terminal.detail({name: record[name] for name in ("status", "seconds", "result", "error")}))
        if execution.status != Execution.Status.COMPLETED:
            raise CommandError(f"{execution} ended as {execution.status}.")


def _all_named(names: list[str]) -> QuerySet[Any]:
    return ActionInstance.objects.filter(pk__in=[_named(name).pk for name in names])


def _named(text: str) -> ActionInstance:
    text = text.strip()
    splits = [Q(group=text[:at], name=text[at + 1 :]) for at, letter in enumerate(text) if letter == "/"]
    ways = [Q(Q(name=text), *splits, _connector=Q.OR), Q(Exact(Lower("name"), text.lower()))]
    if text.removeprefix("#").isdecimal():
        ways[0] |= Q(pk=row_id(text))
    for way in ways:
        found = list(ActionInstance.objects.filter(way)[:10])
        if len(found) > 1:
            raise ValueError(f"{text} could be {' or '.join(f'{each.group}/{each.name}' for each in found)}.")
        if found:
            return found[0]
    raise ValueError(
        f"No instance is named {text}. `actions list` shows them; a cluster stores declared ones as it starts."
    )
