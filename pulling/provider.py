"""A provider: one party's address, limits, credentials and connection options, shared by its feeds."""

import math
from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any, ClassVar, Self
from urllib.parse import urlsplit

from django.apps import apps
from django.utils.module_loading import import_string

from logging_json.masking import remember_secret
from pulling import base_urls, throttles
from pulling.accounts import Account
from pulling.allowances import Report
from pulling.credentials import Credentials
from pulling.request import check_account, clean_url
from pulling.response import Response
from pulling.transport import addresses
from pulling.transport.options import ConnectionOptions, Path
from pulling.transport.secrets import Secrets
from scheduled_actions.durations import Duration, to_seconds
from scheduled_actions.engine import clock, code_paths, limits, storable

if TYPE_CHECKING:
    from pulling.clients import Client
    from pulling.models import ProviderState


class Provider:
    """Subclass this in an app's `feeds.py`. Each subclass has limits of its own."""

    base_url: ClassVar[str] = ""
    rate: ClassVar[str | Sequence[str] | None] = None
    max_in_flight: ClassVar[int | None] = None
    account_rate: ClassVar[str | Sequence[str] | None] = None
    account_max_in_flight: ClassVar[int | None] = None
    reserve: ClassVar[float] = 0  # The share of each quota that is kept for pulls of priority HIGH and above.
    connect_timeout: ClassVar[Duration] = 5
    keep_alive: ClassVar[Duration] = 30
    verify: ClassVar[bool | Path] = True
    cert: ClassVar[Path | tuple[Path, Path] | None] = None
    client: ClassVar["str | type[Client]"] = "pulling.clients.RequestsClient"
    auth: Any = None  # A requests auth object, or a property that returns one.
    aliases: ClassVar[Sequence[str]] = ()
    dotted_path: ClassVar[str] = ""
    account: str | None = None  # In `credentials`, `auth` and `observe`, where `base_url` is that account's too.
    _reports: Sequence[Report] = ()
    _answered_at: datetime | None = None  # Resets count from the response's arrival, however late it is observed.

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls.dotted_path = code_paths.path_of(cls)
        if cls.base_url:
            cls.base_url = clean_base_url(cls.base_url)
            for value in base_urls.secrets_in(cls.base_url).values:
                remember_secret(value, source=cls.dotted_path)
        limits.parse(cls.rate)
        cls.connection_options()
        limits.parse(cls.account_rate, "account_rate")
        for name in ("max_in_flight", "account_max_in_flight"):
            if getattr(cls, name) is not None:
                storable.check_integer(getattr(cls, name), name, least=1)
        providers.add(cls.dotted_path, cls, vars(cls).get("aliases", ()))

    def credentials(self) -> Credentials | None:
        """Return what to add to requests for `base_url`'s origin. They are kept until their ttl or a 401."""
        return None

    def observe(self, response: Response) -> Any:
        """Look at any final response. It may raise `Unauthorized`, `Throttled`, `Revoked` or `BadResponse`."""
        self._reports = [*self._reports, *throttles.reports_in(response.headers, self._answered_at or clock.now())]

    def allowance(self, remaining: float, resets_in: Duration, *, limit: float = 0) -> None:
        """Call this in `observe` to send no more than `remaining` until the reset. `reserve` is a share of `limit`."""
        if isinstance(remaining, bool) or not isinstance(remaining, int | float) or not math.isfinite(remaining):
            raise ValueError(f"remaining must be a number, not {remaining!r:.60}.")
        is_past = isinstance(resets_in, int | float) and resets_in < 0
        seconds = min(0 if is_past else to_seconds(resets_in, "resets_in"), throttles.LONGEST_PAUSE)
        self._reports = [*self._reports, Report(f"observe {len(self._reports)}", remaining, seconds, limit)]

    @classmethod
    def for_account(cls, account: str | int) -> Account:
        return Account(cls, check_account(account))

    @classmethod
    def forget_credentials(cls) -> None:
        """Have `credentials()` called again before the next request that has no account."""
        apps.get_model("pulling.ProviderState").objects.filter(name=cls.dotted_path).forget_credentials()

    @classmethod
    def _acting_for(cls, account: str | None, base_url: str) -> Self:
        """Return the object that the site's hooks are called on. `base_url` is the account's own, or empty."""
        provider = cls()
        vars(provider).update({name: value for name, value in [("account", account), ("base_url", base_url)] if value})
        return provider

    @classmethod
    def check_cost(cls, cost: int, account: str | None) -> None:
        of_account = limits.parse(cls.account_rate) if account else ()
        if account and any(cost > limit.requests for limit in of_account):  # It may have a higher rate of its own.
            of_account = limits.parse(Account(cls, account).rate)
        for limit in (*limits.parse(cls.rate), *of_account):
            if cost > limit.requests:
                raise ValueError(f"cost is {cost}, which a limit of {limit.text} could never allow.")

    @classmethod
    def is_private(cls) -> bool:
        """Say whether its own address is not public, so that its accounts' need not be. It may wait for a look-up."""
        return bool(cls.base_url) and _is_private(cls.base_url)

    @classmethod
    def has_credentials(cls) -> bool:
        return cls.credentials is not Provider.credentials or cls.auth is not None

    @classmethod
    def base_url_secrets(cls, account_base_url: str = "") -> Secrets | None:
        return _secrets_in(account_base_url or cls.base_url)

    @classmethod
    def client_class(cls) -> "type[Client]":
        return import_string(cls.client) if isinstance(cls.client, str) else cls.client

    @classmethod
    def connection_options(cls) -> ConnectionOptions:
        connect_timeout = to_seconds(cls.connect_timeout, "connect_timeout", allow_zero=False)
        return ConnectionOptions(connect_timeout, to_seconds(cls.keep_alive, "keep_alive"), cls.verify, cls.cert)

    @classmethod
    def state(cls) -> "ProviderState":
        """Return the row that holds this provider's pause and bookings."""
        state: ProviderState = apps.get_model("pulling.ProviderState").objects.named(cls.dotted_path)
        return state

    @classmethod
    def disable(cls) -> None:
        """Send nothing more to this provider. Its pulls wait."""
        cls.state().disable()

    @classmethod
    def enable(cls) -> None:
        cls.state().enable()


def clean_base_url(typed: Any) -> str:
    """Return a base URL percent-encoded, or raise ValueError."""
    url = clean_url(typed, "base_url", relative=False)
    if "?" in url:
        raise ValueError("base_url cannot have a query; return Credentials(params=...) for a key.")
    # Cleaning gives a bare host a slash, and `f"{base_url}/token"` would then have two.
    return url if urlsplit(typed.strip()).path else url.removesuffix("/")


_is_private = lru_cache(maxsize=1024)(addresses.is_private_url)


@lru_cache(maxsize=4096)
def _secrets_in(base_url: str) -> Secrets | None:
    return (base_url and base_urls.secrets_in(base_url)) or None


providers: code_paths.ClassIndex[type[Provider]] = code_paths.ClassIndex("provider")
