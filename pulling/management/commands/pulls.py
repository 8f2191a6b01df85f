from argparse import ArgumentParser, Namespace
from typing import Any

from django.db.models import Q, QuerySet

from pulling.feed import feeds
from pulling.models import ProviderState, Pull, QueuedPull, ScheduledPull
from pulling.operating import history, queue, records, schedules, verbs
from pulling.operating.feeds import feed_reports, of_feed
from pulling.provider import providers
from pulling.request import Priority
from scheduled_actions import CronTrigger
from scheduled_actions.operating.command import OperatorCommand, filled, lowered, row_id
from scheduled_actions.operating.typed import pick


def priority(text: str) -> int:
    return int(Priority.__members__.get(text.strip().upper(), text))


class Command(OperatorCommand):
    help = "Look at and manage providers, feeds, scheduled pulls, the queue and the history."

    def define(self) -> None:
        self.subcommand("feeds", self.feeds, "List feeds, with their freshness and statistics.")
        self.subcommand("providers", self.providers, "List providers, with their use of their limits.", lists=True)
        self._listing("list", self.schedules, "List scheduled pulls.", "--state", schedules.STATES)
        self._listing("queue", self.queue, "List the pulls that wait or are in flight.", "--state", queue.STATES)
        self._listing("history", self.history, "List ended pulls, newest first.", "--status", Pull.Status.values)
        self.subcommand("show", self.show, "Show an ended pull.").add_argument("id", type=row_id)
        for name, help in {"run": "Pull schedules now.", "cancel": "Delete schedules."}.items():
            queued = self._on_schedules(name, self.either, help).add_argument
            queued("--queued", type=row_id, nargs="*", metavar="ID", help="Queued pulls instead: these, or --feed's.")
        for name in ("enable", "disable"):
            self._on_schedules(name, self.switch, f"{name.title()} schedules, or a provider.").add_argument(
                "--provider"
            )
        change = self._on_schedules("reschedule", self.reschedule, "Change the pace or the priority of schedules.")
        change.add_argument("--every", help="Seconds, or ISO 8601 such as PT10M.")
        change.add_argument("--cron")
        change.add_argument("--priority", type=priority, help="A name such as HIGH, or a number.")
        self.subcommand("resume", self.resume, "End a provider's pause.").add_argument("provider")
        retry = self.subcommand("retry", self.retry, "Queue ended pulls again.").add_mutually_exclusive_group(
            required=True
        )
        retry.add_argument("ids", type=row_id, nargs="*", default=[])
        retry.add_argument("--feed", help="All of this feed's failed pulls.")

    def _listing(self, name: str, run: Any, help: str, option: str, choices: Any) -> None:
        parser = self.subcommand(name, run, help, lists=True)
        parser.add_argument("--feed")
        parser.add_argument(option, type=lowered, choices=choices)

    def _on_schedules(self, name: str, run: Any, help: str) -> ArgumentParser:
        parser = self.subcommand(name, run, help)
        parser.add_argument("keys", nargs="*")
        parser.add_argument("--prefix", type=filled, help="Every key that begins so.")
        parser.add_argument("--feed", type=filled, help="Only this feed's; alone, all of this feed's.")
        return parser

    def feeds(self, given: Namespace) -> None:
        columns = ["feed", "state", "last_success_at", "last_failure_at", "succeeded", "failed", "throttled"]
        self.print_rows(feed_reports(), records.feed_record, columns)

    def providers(self, given: Namespace) -> None:
        known = {name: ProviderState(name=name) for name in providers.choices}
        known |= {row.name: row for row in ProviderState.objects.filter(name__in=known)}
        origins = ProviderState.objects.exclude(name__in=known).order_by("name")[: self.limit + 1]
        self.print_rows(
            [*known.values(), *origins], records.provider_record, ["name", "state", "rate", "used", "reason"]
        )

    def schedules(self, given: Namespace) -> None:
        rows = _of(ScheduledPull.objects.defer("tickets"), given.feed).filter(schedules.STATES.get(given.state, Q()))
        columns = ["feed", "key", "state", "pace", "next_at"]
        self.print_rows(rows.order_by("feed", "key"), records.schedule_record, columns)

    def queue(self, given: Namespace) -> None:
        rows = _of(QueuedPull.objects.all(), given.feed, "code").filter(queue.STATES.get(given.state, Q()))
        columns = ["id", "feed", "state", "priority", "due_at", "request"]
        self.print_rows(rows.order_by(*queue.order_for(given.state)), records.queued_record, columns)

    def history(self, given: Namespace) -> None:
        rows = _of(Pull.objects.all(), given.feed).order_by(*history.order_for(given.status, given.feed))
        rows = rows.filter(status=given.status) if given.status else rows
        self.print_rows(rows, records.pull_record, ["id", "feed", "status", "ended_at", "url", "error"])

    def show(self, given: Namespace) -> None:
        self.print_row(records.pull_record(self.one(Pull.objects.all(), given.id)))

    def either(self, given: Namespace) -> None:
        running = given.subcommand == "run"
        if given.queued is None:
            return self.apply(verbs.TICK if running else verbs.UNSCHEDULE, _chosen(given))
        if given.keys or given.prefix or not (given.queued or given.feed):
            raise ValueError("--queued takes the ids of queued pulls, or goes with --feed.")
        rows = _of(QueuedPull.objects.all(), given.feed, "code")
        rows = self.these(rows, given.queued) if given.queued else rows
        return self.apply(verbs.HASTEN if running else verbs.CANCEL_PULL, rows)

    def switch(self, given: Namespace) -> None:
        on = given.subcommand == "enable"
        if not given.provider:
            return self.apply(verbs.ENABLE if on else verbs.DISABLE, _chosen(given), must_change=False)
        if given.keys or given.prefix or given.feed:
            raise ValueError("--provider goes alone.")
        verb = verbs.ENABLE_PROVIDER if on else verbs.DISABLE_PROVIDER
        return self.apply(verb, _provider(given.provider), must_change=False)

    def reschedule(self, given: Namespace) -> None:
        if (given.every and given.cron) or not (given.every or given.cron or given.priority is not None):
            raise ValueError("Give --every or --cron, or --priority, or one of each.")
        trigger = CronTrigger(given.cron) if given.cron else None
        self.apply(verbs.RESCHEDULE, _chosen(given), every=given.every, trigger=trigger, priority=given.priority)

    def resume(self, given: Namespace) -> None:
        self.apply(verbs.RESUME, rows := _provider(given.provider), must_change=False)
        if rows.filter(enabled=False).exists():
            self.note("It is disabled, so its pulls still wait. `pulls enable --provider` lets them go.")

    def retry(self, given: Namespace) -> None:
        failed = _of(Pull.objects.filter(status=Pull.Status.FAILED), given.feed)
        self.apply(verbs.RETRY, failed if given.feed else self.these(Pull.objects.all(), given.ids))


def _of(rows: QuerySet[Any], feed: str | None, field: str = "feed") -> QuerySet[Any]:
    if not feed:
        return rows
    return of_feed(rows, pick(feed, feeds.choices, "feed", stored=rows.filter(**{field: feed}).exists), field)


def _chosen(given: Namespace) -> QuerySet[Any]:
    if not (given.keys or given.prefix or given.feed):
        raise ValueError("Say which schedules: give their keys, --prefix or --feed.")
    rows = _of(ScheduledPull.objects.all(), given.feed)
    rows = rows.filter(key__startswith=given.prefix) if given.prefix else rows
    for key in given.keys:
        if not (owners := sorted(rows.filter(key=key).values_list("feed", flat=True))):
            raise ValueError(f"No schedule has the key {key}. `pulls list` shows them.")
        if len(owners) > 1:
            raise ValueError(f"{' and '.join(owners)} each have the key {key}; choose with --feed.")
    return rows.filter(key__in=given.keys) if given.keys else rows


def _provider(typed: str) -> QuerySet[Any]:
    name = pick(typed, providers.choices, "provider", stored=ProviderState.objects.filter(name=typed).exists)
    return ProviderState.objects.filter(pk=ProviderState.objects.named(name).pk)
