"""Says what holds a queued pull back."""

from collections.abc import Iterable, Sequence
from typing import Any

from pulling.feed import feeds
from pulling.models import AccountState, ProviderState, QueuedPull
from pulling.operating.providers import Usage
from pulling.operating.queue import DUE
from pulling.provider import providers
from pulling.queues import LANE, RESPONSE_LANE, account_in, provider_in, queue_of
from scheduled_actions.operating import words
from scheduled_actions.operating.waiting import Waits


class Holds:
    """The providers and accounts of some queues, read at once."""

    def __init__(self, queues: Iterable[str]) -> None:
        names = {_present(name) for name in queues}
        rows = ProviderState.objects.filter(name__in=["", *map(provider_in, names)])
        accounts = AccountState.objects.filter(key__in=["", *filter(None, map(account_in, names))]).defer("credentials")
        self._usages = {row.name: Usage(row) for row in rows}
        self._usages |= {name: Usage(row) for row in accounts for name in row.queues}

    def on(self, queue: str, pull: QueuedPull | None = None) -> str | None:
        """Name the provider or the account that keeps this queue's pulls from being sent, and say until when."""
        name = provider_in(queue := _present(queue))
        owners = {name: words.short(name)} | ({} if queue == name else {queue: f"the account {account_in(queue)}"})
        for own, owner in owners.items():
            usage = self._usages.get(own)
            if usage and (cause := usage.closure(for_accounts=own != queue) or usage.shortfall(pull)):
                return f"{owner}. {cause}".strip()
        return None


def note_waits(pulls: Sequence[Any]) -> None:
    """Give each queued pull its `waits_for`, in words."""
    holds, waits = Holds(pull.queue for pull in pulls), Waits()
    for pull in pulls:
        if pull.state == QueuedPull.State.RUNNING:
            pull.waits_for = None
        elif pull.state in DUE and pull.lane != RESPONSE_LANE:
            pull.waits_for = holds.on(pull.queue, pull) or waits.of_ready(LANE, pull.queue, pull.code)
        else:
            pull.waits_for = waits.of(pull)


def hold_on(path: str, account: str | None) -> str | None:
    """Say what holds back a feed's pulls for an account, if anything does."""
    if not ((feed := feeds.find(path)) and feed.provider):
        return None
    name = queue_of(feed.provider.dotted_path, account)
    return Holds([name]).on(name)


def _present(queue: str) -> str:
    return queue_of(providers.present_name(provider_in(queue)), account_in(queue))
