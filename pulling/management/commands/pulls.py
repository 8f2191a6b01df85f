from argparse import ArgumentParser, Namespace
from typing import Any

from django.db.models import Q, QuerySet

from pulling.feed import feeds
from pulling.models import AccountState, PollState, ProviderState, Pull, QueuedPull, ScheduledPull
from pulling.operating import accounts, failures, history, queue, records, schedules, verbs, waiting
from pulling.operating.feeds import feed_reports, of_feed
from pulling.operating.providers import usages_of
from pulling.provider import providers
from pulling.request import check_account
from scheduled_actions import CronTrigger
from scheduled_actions.engine import clock
from scheduled_actions.operating import words
from scheduled_actions.operating.command import OperatorCommand, filled, lowered, row_id
from scheduled_actions.operating.typed import pick


class Command(OperatorCommand):
    help = "Look at and manage providers, accounts, feeds, scheduled pulls, the queue and the history."

    def define(self) -> None:
        self.subcommand("feeds", self.feeds, "List feeds, with their freshness and statistics.")
        self.subcommand("providers", self.providers, "List providers, with their use of their limits.", lists=True)
        listed = self.subcommand("accounts", self.accounts, "List accounts, with their status and limits.", lists=True)
        listed.add_argument("--provider", type=filled)
        listed.add_argument("--status", type=lowered, choices=accounts.STATUSES)
        listed.add_argument("--prefix", type=filled, help="Every account that begins so.")
        self._listing("list", self.schedules, "List scheduled pulls.", "--state", schedules.STATES)
        self._listing("queue", self.queue, "List the pulls that wait or are in flight.", "--state", queue.STATES)
        self._listing("history", self.history, "List ended pulls, newest first.", "--status", Pull.Status.values)
        self.subcommand("show", self.show, "Show an ended pull.").add_argument("id", type=row_id)
        for name, help in {"run": "Pull schedules now.", "cancel": "Delete schedules."}.items():
            queued = self._on_schedules(name, self.either, help).add_argument
            queued("--queued", type=row_id, nargs="*", metavar="ID", help="Queued pulls instead: these, or --feed's.")
        for name in ("enable", "disable"):
            switch = self._on_schedules(name, self.switch, f"{name.title()} schedules, a provider or an account.")
            switch.add_argument("--provider", help="This provider instead or, with --account, that account of it.")
        change = self._on_schedules("reschedule", self.reschedule, "Change the pace or the priority of schedules.")
        change.add_argument("--every", help="Seconds, or ISO 8601 such as PT10M.")
        change.add_argument("--cron")
        change.add_argument("--priority", type=queue.priority, help="A name such as HIGH, or a number.")
        self._on_schedules("reset", self.reset, "Give the pace and the priority of schedules back to the code.")
        self._on_provider("resume", self.resume, "End the pause of a provider or an account.")
        self._on_provider("forget", self.forget, "Have a provider's or an account's credentials fetched again.")
        self._on_provider("remove", self.remove, "Delete an account, and all its work.", needs_account=True)
        retrying = self.subcommand("retry", self.retry, "Queue ended pulls again.")
        retrying.add_argument("--account", type=filled, help="Only this account's.")
        retry = retrying.add_mutually_exclusive_group(required=True)
        retry.add_argument("ids", type=row_id, nargs="*", default=[])
        retry.add_argument("--feed", help="All of this feed's failed pulls that have not been retried.")
        replay = self.subcommand("replay", self.replay, "Hand kept responses to their feed's present code.")
        replay.add_argument("--account", type=filled, help="Only this account's.")
        chosen = replay.add_mutually_exclusive_group(required=True)
        chosen.add_argument("ids", type=row_id, nargs="*", default=[])
        chosen.add_argument("--feed", type=filled, help="All of this feed's failed pulls that have not been retried.")
        replay.add_argument("--all", action="store_true", help="With --feed: all the others too.")

    def _listing(self, name: str, run: Any, help: str, option: str, choices: Any) -> None:
        parser = self.subcommand(name, run, help, lists=True)
        parser.add_argument("--feed")
        parser.add_argument("--account", type=filled)
        parser.add_argument(option, type=lowered, choices=choices)

    def _on_schedules(self, name: str, run: Any, help: str) -> ArgumentParser:
        parser = self.subcommand(name, run, help)
        parser.add_argument("keys", nargs="*")
        parser.add_argument("--prefix", type=filled, help="Every key that begins so.")
        parser.add_argument("--feed", type=filled, help="Only this feed's; alone, all of this feed's.")
        parser.add_argument("--account", type=filled, help="Only this account's; alone, all of this account's.")
        return parser

    def _on_provider(self, name: str, run: Any, help: str, *, needs_account: bool = False) -> None:
        parser = self.subcommand(name, run, help)
        parser.add_argument("provider")
        parser.add_argument("--account", type=filled, required=needs_account)

    def feeds(self, given: Namespace) -> None:
        columns = [
            "feed",
            "state",
            "last_success_at",
            "last_failure_at",
            "succeeded",
            "failed",
            "throttled",
            "last_error",
        ]
        self.print_rows(feed_reports(), records.feed_record, columns)

    def providers(self, given: Namespace) -> None:
        known = {name: ProviderState(name=name) for name in providers.choices}
        known |= {row.name: row for row in ProviderState.objects.filter(name__in=known)}
        origins = ProviderState.objects.exclude(name__in=known).order_by("name")[: self.limit + 1]
        columns = ["name", "state", "rate", "used", "left", "reason"]
        self.print_rows(usages_of([*known.values(), *origins]), records.provider_record, columns)

    def accounts(self, given: Namespace) -> None:
        rows: QuerySet[Any] = AccountState.objects.defer("credentials").order_by("key", "provider")
        rows = accounts.of_provider(rows, _provider_name(given.provider)) if given.provider else rows
        rows = accounts.with_status(rows, given.status) if given.status else rows
        rows = rows.filter(key__startswith=given.prefix) if given.prefix else rows
        columns = ["account", "provider", "status", "waiting", "used", "left", "reason"]
        self.print_rows(rows, records.account_record, columns, accounts.prepare)

    def schedules(self, given: Namespace) -> None:
        rows = _of(ScheduledPull.objects.defer("stored_templates"), given).filter(
            schedules.STATES.get(given.state, Q())
        )
        columns = ["feed", "account", "key", "state", "pace", "next_at", "last_error"]
        rows = rows.order_by("feed", "key", "account_digest")
        self.print_rows(rows, records.schedule_record, columns, failures.note_on_schedules)

    def queue(self, given: Namespace) -> None:
        rows = _of(QueuedPull.objects.all(), given, "code").filter(queue.STATES.get(given.state, Q()))
        columns = ["id", "feed", "account", "state", "priority", "due_at", "request", "waits_for", "last_error"]
        self.print_rows(
            rows.order_by(*queue.order_for(given.state)), records.queued_record, columns, waiting.note_waits
        )

    def history(self, given: Namespace) -> None:
        rows = _of(Pull.objects.all(), given).order_by(*history.order_for(given.status, given.feed, given.account))
        rows = rows.filter(status=given.status) if given.status else rows
        self.print_rows(rows, records.pull_record, ["id", "feed", "account", "status", "ended_at", "url", "error"])

    def show(self, given: Namespace) -> None:
        self.print_row(records.pull_record(self.one(Pull.objects.all(), given.id)))

    def either(self, given: Namespace) -> None:
        running = given.subcommand == "run"
        if given.queued is None:
            return self.apply(verbs.TICK if running else verbs.UNSCHEDULE, _chosen(given))
        if given.keys or given.prefix or not (given.queued or given.feed or given.account):
            raise ValueError("--queued takes the ids of queued pulls, or goes with --feed or --account.")
        rows = _of(QueuedPull.objects.all(), given, "code")
        rows = self.these(rows, given.queued) if given.queued else rows
        return self.apply(verbs.HASTEN if running else verbs.CANCEL_PULL, rows)

    def switch(self, given: Namespace) -> None:
        on = given.subcommand == "enable"
        if not given.provider:
            return self.apply(verbs.ENABLE if on else verbs.DISABLE, _chosen(given), must_change=False)
        if given.keys or given.prefix or given.feed:
            raise ValueError("--provider goes alone, or with --account.")
        verb = verbs.ENABLE_PROVIDER if on else verbs.DISABLE_PROVIDER
        return self.apply(verb, _provider_or_account(given), must_change=False)

    def reschedule(self, given: Namespace) -> None:
        if (given.every and given.cron) or not (given.every or given.cron or given.priority is not None):
            raise ValueError("Give --every or --cron, or --priority, or one of each.")
        trigger = CronTrigger(given.cron) if given.cron else None
        self.apply(verbs.RESCHEDULE, _chosen(given), every=given.every, trigger=trigger, priority=given.priority)

    def reset(self, given: Namespace) -> None:
        self.apply(verbs.RESET, _chosen(given), must_change=False)

    def resume(self, given: Namespace) -> None:
        self.apply(verbs.RESUME, rows := _provider_or_account(given), must_change=False)
        if rows.filter(enabled=False).exists():
            options = "--provider P" if given.account is None else "--provider P --account A"
            self.note(f"It is disabled, so its pulls still wait. `pulls enable {options}` lets them go.")

    def forget(self, given: Namespace) -> None:
        self.apply(verbs.FORGET, _provider_or_account(given))

    def remove(self, given: Namespace) -> None:
        self.apply(verbs.REMOVE, _provider_or_account(given))

    def retry(self, given: Namespace) -> None:
        failed = _of(Pull.objects.filter(status=Pull.Status.FAILED, retried_at=None), given)
        self.apply(verbs.RETRY, failed if given.feed else self.these(_of(Pull.objects.all(), given), given.ids))

    def replay(self, given: Namespace) -> None:
        rows = _of(
            Pull.objects.all() if given.all else Pull.objects.filter(status=Pull.Status.FAILED, retried_at=None), given
        )
        rows = rows if given.feed else self.these(_of(Pull.objects.all(), given), given.ids)
        matched, kept = rows.count(), rows.filter(kept_until__gt=clock.now()).count()
        if kept < matched or not matched:
            self.note(
                f"Responses are kept for {kept:,} of {words.counted(matched, 'pull')}. One whose handler did not raise "
                "is kept only if its feed had keep_responses when it came, and for that long."
            )
        self.apply(verbs.REPLAY, rows)


def _of(rows: QuerySet[Any], given: Namespace, field: str = "feed") -> QuerySet[Any]:
    """Keep the rows of --feed and --account."""
    rows = rows.filter(account=check_account(given.account)) if given.account else rows
    if not (feed := given.feed):
        return rows
    return of_feed(rows, pick(feed, feeds.choices, "feed", stored=rows.filter(**{field: feed}).exists), field)


def _chosen(given: Namespace) -> QuerySet[Any]:
    if not (given.keys or given.prefix or given.feed or given.account):
        raise ValueError("Say which schedules: give their keys, --prefix, --feed or --account.")
    rows = _of(ScheduledPull.objects.all(), given)
    rows = rows.filter(key__startswith=given.prefix) if given.prefix else rows
    for key in given.keys:
        if not (owners := list(rows.filter(key=key).values_list("feed", flat=True))):
            raise ValueError(f"No schedule has the key {key}. `pulls list` shows them.")
        if len(named := sorted(set(owners))) > 1:
            raise ValueError(f"{' and '.join(named)} each have the key {key}; choose with --feed.")
        if len(owners) > 1:
            raise ValueError(f"{len(owners):,} accounts have the key {key}; choose with --account, or use --prefix.")
    return rows.filter(key__in=given.keys) if given.keys else rows


def _provider_name(typed: str) -> str:
    rows = ProviderState.objects.filter(name=typed), AccountState.objects.filter(provider=typed)
    return pick(typed, providers.choices, "provider", stored=lambda: any(each.exists() for each in rows))


def _provider_or_account(given: Namespace) -> QuerySet[Any]:
    name = _provider_name(given.provider)
    if not given.account:
        return ProviderState.objects.filter(pk=ProviderState.objects.named(name).pk)
    account = AccountState(provider=name, key=check_account(given.account))
    rows = AccountState.objects.of(name, [account.key])
    traces: list[QuerySet[Any]] = [  # An account has work before it has a row.
        rows,
        ScheduledPull.objects.filter(account=account.key, feed__in=account.feed_names),
        PollState.objects.filter(account=account.key, name__in=account.feed_names),
        QueuedPull.objects.filter(state__in=QueuedPull.State.values, queue__in=account.queues),
    ]
    if not any(each.exists() for each in traces):
        raise ValueError(f"{words.short(name)} has no account {account.key}. `pulls accounts` shows them.")
    AccountState.objects.provide(name, [account.key])
    return rows
