"""A provider's secrets. They live in a worker's memory only."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from logging_json.masking import remember_secret
from scheduled_actions.durations import Duration, to_seconds

SHORTEST_SECRET = 6  # Masking a value such as "json" wherever it appears would garble the logs.


@dataclass(frozen=True)
class Credentials:
    """Headers and query parameters to add to each request. After `ttl`, the provider is asked for new ones."""

    headers: Mapping[str, str] | None = field(default=None, repr=False)
    params: Mapping[str, Any] | None = field(default=None, repr=False)
    ttl: Duration | None = None


class Bound(NamedTuple):
    """Credentials as a worker holds them: for one origin, until a time on the monotonic clock."""

    origin: str
    headers: Mapping[str, str] | None
    params: Mapping[str, Any] | None
    good_until: float

    def __repr__(self) -> str:
        return f"<Credentials for {self.origin}>"


def bind(credentials: Credentials | None, origin: str) -> Bound:
    if not isinstance(credentials, Credentials | None):
        raise TypeError(f"credentials() must return Credentials or None, not a {type(credentials).__name__}.")
    given = credentials or Credentials()
    for value in map(str, (*(given.headers or {}).values(), *(given.params or {}).values())):
        if len(value) >= SHORTEST_SECRET:
            remember_secret(value)
    ttl = float("inf") if given.ttl is None else to_seconds(given.ttl, "ttl", allow_zero=False)
    return Bound(origin, given.headers, given.params, time.monotonic() + ttl)
