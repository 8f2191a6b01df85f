"""The credentials that a worker has at hand, and their encrypted form, in which all workers share them."""

import json
from collections import OrderedDict
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import parse_qs

from pulling import credentials, encryption
from pulling.credentials import Credentials
from pulling.errors import LoginFailed
from pulling.provider import Provider
from pulling.queues import account_in
from pulling.running.access import HeldCredentials
from pulling.transport.outgoing import value_text

MOST_HELD = 20_000
FAIL_FOR = 1.0  # The seconds for which pulls fail with a login's error, once logins have failed for too long.


class SharedCredentials(NamedTuple):
    given: Credentials
    obtained_at: float
    expires_at: float


def encrypt(held: HeldCredentials, base_url: str) -> str:
    headers = {name: None if value is None else value_text(value) for name, value in (held.bound.headers or {}).items()}
    return encryption.encrypt(
        json.dumps([base_url, headers, held.bound.query, held.obtained_at, held.expires_at]).encode()
    )


def decrypt(stored: str, base_url: str, now: float) -> SharedCredentials | None:
    """Return None if there are none, or they have expired, were for another address or cannot be read."""
    with suppress(encryption.Unreadable):
        if stored:
            their_url, headers, query, obtained_at, expires_at = json.loads(encryption.decrypt(stored))
            if their_url == base_url and now < expires_at:
                return SharedCredentials(Credentials(headers, _params_in(query)), obtained_at, expires_at)
    return None


def _params_in(query: str) -> dict[str, list[bytes]]:
    """The values are bytes, since one that was given as bytes need not be UTF-8."""
    params = parse_qs(query, keep_blank_values=True, errors="surrogateescape")
    return {name: [value.encode(errors="surrogateescape") for value in values] for name, values in params.items()}


class CredentialCache:
    """Keeps those that were used last, by queue. A claim checks each against its row."""

    def __init__(self) -> None:
        self._held: OrderedDict[str, tuple[int, HeldCredentials]] = OrderedDict()
        self._errors: dict[str, tuple[float, LoginFailed]] = {}

    def unexpired(self, queue: str, now: float) -> HeldCredentials | None:
        """Return what is held for a queue, whose row may have had them replaced since."""
        _, held = self._held.get(queue, (0, None))
        return held if held and now < held.expires_at else None

    def find(self, queue: str, provider: type[Provider], base_url: str, row: Any, now: float) -> HeldCredentials | None:
        """Return the credentials that a row says are in use, or None if it takes a login to get them."""
        if (held := self.unexpired(queue, now)) and (self._held[queue][0], held.version) == (
            row.id,
            row.credentials_version,
        ):
            self._held.move_to_end(queue)
            return held
        # Only a login may read `auth`, which may be a property that runs the site's code.
        if provider.auth is None and (shared := decrypt(row.credentials, base_url, now)):
            bound = credentials.bind(shared.given, base_url)
            held = HeldCredentials(bound, row.credentials_version, shared.obtained_at, shared.expires_at)
            self.keep(queue, row.id, held)
            return held
        self._held.pop(queue, None)
        return None

    def keep(self, queue: str, row_id: int, held: HeldCredentials) -> None:
        if account_in(queue) is None:  # Accounts are too many, so theirs are masked when a response echoes them.
            held.bound.secrets.keep_masked()
        self._held[queue] = row_id, held
        if len(self._held) > MOST_HELD:
            self._held.popitem(last=False)

    def fail_pulls(self, queue: str, error: LoginFailed, now: float) -> None:
        self._errors = {name: each for name, each in self._errors.items() if now < each[0]}
        self._errors[queue] = now + FAIL_FOR, error

    def error(self, queue: str, now: float) -> LoginFailed | None:
        until, error = self._errors.get(queue, (0, None))
        return error if now < until else None
