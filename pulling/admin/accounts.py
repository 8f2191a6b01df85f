from collections.abc import Sequence
from typing import Any

from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest

from pulling.admin import charts
from pulling.admin.filters import by_provider
from pulling.admin.limits import use_of_limits
from pulling.models import AccountState, PollState, Pull, QueuedPull, ScheduledPull, SyncRun
from pulling.operating import accounts, verbs
from scheduled_actions.admin import widgets
from scheduled_actions.admin.base import Facts, OperatorAdmin
from scheduled_actions.admin.lists import choice_filter, titled
from scheduled_actions.operating import words

WORK: dict[str, Any] = {"Scheduled pulls": ScheduledPull, "Pulls": Pull, "Polls": PollState, "Sync runs": SyncRun}


class AccountAdmin(OperatorAdmin):
    verbs = [verbs.RESUME_ACCOUNT, verbs.ENABLE_ACCOUNT, verbs.DISABLE_ACCOUNT, verbs.FORGET, verbs.REMOVE]
    ordering = ("key", "provider")
    list_display = ["title", "state", "use_of_limits", "waiting_pulls"]
    list_filter = [
        choice_filter("status", titled(accounts.STATUSES), accounts.with_status),
        by_provider(accounts.of_provider),
        choice_filter("account", dict, lambda rows, key: rows.filter(key=key)),
    ]
    search_fields = ["key"]
    search_help_text = "Part of an account."
    indexed_fields = ["key"]
    empty_text = "An account is listed here once a cluster has taken up its first pull, or it has been configured."

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        return super().get_queryset(request).defer("credentials")

    def prepare(self, rows: Sequence[Any]) -> None:
        accounts.prepare(rows)

    def name_of(self, row: AccountState) -> str:
        return f"Account {row.key} of {words.short(row.provider)}"

    @admin.display(description="Account")
    def title(self, row: AccountState) -> str:
        return widgets.noted(row.key, widgets.code(row.provider))

    @admin.display(description="Status")
    def state(self, row: Any) -> str:
        return widgets.noted(widgets.pill(accounts.state_of(row)), widgets.cause(row.cause or row.usage.reason() or ""))

    def use_of_limits(self, row: Any) -> str:
        return use_of_limits(row.usage, row.in_flight)

    def waiting_pulls(self, row: Any) -> str:
        return widgets.link(self.url(QueuedPull, provider=row.provider, account=row.key), f"{row.waiting:,}")

    def facts(self, row: Any) -> Facts:
        return {
            "Status": widgets.noted(widgets.pill(accounts.state_of(row)), row.usage.reason() or ""),
            "Provider": widgets.link(self.url(AccountState, provider=row.provider), row.provider),
            "Own base URL": accounts.shown_base_url(row),
            "Own rate": ", ".join(row.rate or ()),
            "Use of limits": self.use_of_limits(row),
            "Waiting pulls": self.waiting_pulls(row),
            "In flight": f"{row.in_flight:,}",
            "Paused until": widgets.exactly(row.paused_until) if row.paused else None,
            "Revoked": widgets.exactly(row.revoked_at),
        }

    def sections(self, request: HttpRequest, row: AccountState) -> Facts:
        links = [widgets.link(to, name) for name, model in WORK.items() if (to := self.url(model, account=row.key))]
        return {
            "Cause of the last pause": widgets.text_block(row.pause_reason),
            **charts.of_sender(self, request, row),
            "Its work": widgets.lines(links),
        }

    def panels(self, request: HttpRequest) -> Facts:
        counts = accounts.count_by_status(AccountState.objects.all())
        rows = [
            [widgets.code(name), *(self._count(name, status, counts[name, status]) for status in accounts.STATUSES)]
            for name in sorted({name for name, _ in counts})
        ]
        return {"Accounts": widgets.table(["Provider", *map(str.capitalize, accounts.STATUSES)], rows)}

    def _count(self, provider: str, status: str, count: int) -> str:
        return widgets.link(self.url(AccountState, provider=provider, status=status) if count else None, f"{count:,}")
