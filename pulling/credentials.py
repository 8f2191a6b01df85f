"""A provider's or an account's secrets."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from pulling import base_urls
from pulling.transport import urls
from pulling.transport.secrets import Secrets, values_in
from scheduled_actions.durations import Duration


@dataclass(frozen=True)
class Credentials:
    """Headers and query parameters to add to each request. With a `ttl`, all workers share them for that long."""

    headers: Mapping[str, str] | None = field(default=None, repr=False)
    params: Mapping[str, Any] | None = field(default=None, repr=False)
    ttl: Duration | None = None


class Bound(NamedTuple):
    """Credentials as a worker holds them: for one origin."""

    origin: str
    headers: Mapping[str, str] | None
    query: str  # The parameters, encoded.
    auth: Any
    secrets: Secrets

    def __repr__(self) -> str:
        return f"<Credentials for {self.origin}>"


def bind(credentials: Credentials | None, base_url: str, auth: Any = None) -> Bound:
    """Tie what a provider's `credentials()` returned, and its `auth`, to the origin of its `base_url`."""
    if not isinstance(credentials, Credentials | None):
        raise TypeError(f"credentials() must return Credentials or None, not a {type(credentials).__name__}.")
    if not is_auth(auth):
        raise TypeError(f"auth must be a requests auth object, not a {type(auth).__name__}.")
    given, in_base = credentials or Credentials(), base_urls.secrets_in(base_url)
    query = urls.form((given.params or {}).items())
    params = frozenset(parse_qsl(query, keep_blank_values=True))
    secrets = Secrets(in_base.origin, in_base.values | values_in(given.headers or {}, params), params)
    return Bound(secrets.origin, given.headers, query, auth, secrets)


def is_auth(auth: Any) -> bool:
    """Say whether requests would take this as its `auth`."""
    return auth is None or callable(auth) or (isinstance(auth, tuple) and len(auth) == 2)
