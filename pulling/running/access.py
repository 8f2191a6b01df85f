"""What a claim finds out about the provider or account that its pulls are sent as."""

from math import inf
from typing import NamedTuple

from pulling.credentials import Bound
from pulling.errors import LoginFailed
from scheduled_actions.engine.limits import Limiter

SHORTEST_TTL = 0.1  # Credentials are held for this long even if their time is up, so that a claim can use them.


class HeldCredentials(NamedTuple):
    bound: Bound
    version: int  # The row's `credentials_version` while these are in use.
    obtained_at: float
    expires_at: float

    def may_have_expired(self, now: float) -> bool:
        return now >= self.expires_at - SHORTEST_TTL


class Meter(NamedTuple):
    """A counted limiter, and the row of `ProviderState` or `AccountState` that has its buckets."""

    is_account: bool
    row_id: int
    limiter: Limiter


class Access(NamedTuple):
    account: str | None = None
    account_id: int | None = None  # Of its row. An account that was removed and begun again has another.
    base_url: str = ""  # The account's own, if it has one.
    credentials: HeldCredentials | None = None
    login_error: LoginFailed | None = None  # The pulls are to fail with this.
    meters: tuple[Meter, ...] = ()  # Each request is charged to these.
    most_cost: float = inf  # The size of the smallest declared limit.
    charged_at: float = 0  # When the claim charged the first ones.
    is_probe: bool = False  # The provider as a whole is down.
    wants_answers: bool = False  # Its row is to be told of any answer, and not only of those that say something.
    waits_for_results: bool = False  # What its account may send next depends on what is in flight.


NO_ACCESS = Access()
