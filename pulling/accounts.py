"""An account: one customer's standing with a provider."""

from collections.abc import Iterable, Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

from django.apps import apps

from pulling.queues import account_in
from scheduled_actions.durations import Duration, to_seconds
from scheduled_actions.engine import clock

if TYPE_CHECKING:
    from pulling.models.account_state import AccountState, AccountStateQuerySet
    from pulling.provider import Provider

# Set while a feed's or a poll's code runs for an account, to the provider and the account.
acting_for: "ContextVar[tuple[type[Provider] | None, str] | None]" = ContextVar("acting_for", default=None)

# Part of the `Job.code` of ticks and polls that have an account. A release that knows no accounts lacks that code.
NEEDS_ACCOUNTS = "accounts"


class AccountSettings(TypedDict, total=False):
    base_url: str | None
    rate: str | Sequence[str] | None


def act_for(provider: "type[Provider] | None", account: str | None) -> None:
    """Call this in a job's own context, before the site's code runs."""
    if account is not None:
        acting_for.set((provider, account))


def inherited(provider: "type[Provider] | None") -> str | None:
    """Return the account of work that is asked of a provider now, and that names none."""
    current = acting_for.get()
    return current[1] if current and current[0] is provider else None


def own_base_urls(queues: Iterable[str]) -> dict[str, str]:
    """Return the `base_url` of each of these queues whose account has one of its own."""
    keys = {account_in(name) for name in queues} - {None}
    rows = _states().filter(key__in=keys).exclude(base_url="").only("provider", "key", "base_url")
    return {name: row.base_url for row in rows for name in row.queues}


class Account:
    """What `Provider.for_account` returns. It keeps nothing: each use reads or writes the database."""

    def __init__(self, provider: "type[Provider]", key: str) -> None:
        self.provider, self.key = provider, key

    def __repr__(self) -> str:
        return f"<Account {self.key!r} of {self.provider.dotted_path}>"

    @property
    def status(self) -> str:
        """One of "open", "paused" and "disabled"."""
        return self._state().status

    @property
    def cause(self) -> str:
        """Why the account is disabled, paused or down, or else empty."""
        return self._state().cause

    @property
    def base_url(self) -> str:
        return self._state().base_url or self.provider.base_url

    @property
    def rate(self) -> str | Sequence[str] | None:
        return self._state().rate or self.provider.account_rate

    def configure(self, **settings: Unpack[AccountSettings]) -> None:
        """Give the account its own `base_url` or `rate`. What is left out stays, and None restores the provider's."""
        _states().configure(self.provider, self.key, settings)

    def disable(self, cause: str = "") -> None:
        """Send nothing more for this account. Its pulls wait."""
        self._rows(create=True).disable(cause)

    def enable(self) -> None:
        self._rows().enable()

    def pause(self, duration: Duration, cause: str = "paused by the site") -> None:
        """Send nothing for this long, unless a longer pause is on already."""
        until = clock.at(clock.time() + to_seconds(duration, "duration"))
        self._rows(create=True).pause(until, cause)

    def resume(self) -> None:
        """End a pause early, and try at once an account that counts as down."""
        self._rows().resume()

    def forget_credentials(self) -> None:
        """Have `credentials()` called again before the next request."""
        self._rows().forget_credentials()

    def remove(self) -> None:
        """Drop all that is stored or queued for the account, and the results of its requests that are in flight."""
        self._rows(create=True).remove()

    def _rows(self, *, create: bool = False) -> "AccountStateQuerySet":
        if create:
            _states().provide(self.provider.dotted_path, [self.key])
        rows: AccountStateQuerySet = _states().of(self.provider.dotted_path, [self.key])
        return rows

    def _state(self) -> "AccountState":
        return _states().find(self.provider.dotted_path, self.key) or _states().model()


def _states() -> Any:
    return apps.get_model("pulling.AccountState").objects
