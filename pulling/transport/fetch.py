from collections.abc import Mapping
from typing import Any, Protocol

from pulling.errors import PullError
from pulling.response import Response
from pulling.transport import memory
from pulling.transport.secrets import Secrets
from pulling.transport.streams import BodyFile

SAFE_TO_REPEAT = frozenset(("GET", "HEAD", "OPTIONS", "TRACE", "PUT", "DELETE"))


class BoundCredentials(Protocol):
    """Secrets, and the one origin that may see them, spelled as `origin_of` does."""

    @property
    def origin(self) -> str: ...
    @property
    def headers(self) -> Mapping[str, str] | None: ...
    @property
    def query(self) -> str: ...
    @property
    def auth(self) -> Any: ...
    @property
    def secrets(self) -> Secrets: ...


class Conditions(Protocol):
    """The headers that let a server answer 304. They describe one URL, which may be at the end of some redirects."""

    def headers_for(self, url: str) -> Mapping[str, str] | None: ...


class Permit(Protocol):
    """The caller's leave to write a request, beside any slot. Network threads call it."""

    def is_open(self) -> bool: ...
    def use(self) -> bool:
        """Say whether a request may be written now, and note that it is."""


class Fetch:
    """One try at a request, redirects included. It ends with exactly one of `response` and `error`.

    `url` is absolute, ASCII and percent-encoded. `timeout` covers connecting and every redirect, but not the wait for
    a slot or a thread. Unless `repeatable`, the request is never written twice. `tag` is the caller's own. A lower
    `priority` goes first. `last_origin` is the origin that gave the response or the error, after any redirects.
    If `public_only`, no hop goes to a loopback, private or link-local address; otherwise none does after a public one.
    If it `streams`, a 2xx response has its body in `file`, which lasts until `release`.

    A fetch whose `permit` is closed comes back with a `stopped_hop`, and goes on from there if it is submitted again.
    """

    __slots__ = (
        "body",
        "conditions",
        "counted",
        "credentials",
        "error",
        "file",
        "headers",
        "last_origin",
        "max_bytes",
        "method",
        "permit",
        "priority",
        "public_only",
        "redirected",
        "repeatable",
        "response",
        "secrets",
        "stopped_hop",
        "streams",
        "tag",
        "timeout",
        "url",
    )

    def __init__(
        self,
        method: str,
        url: str,
        headers: Mapping[str, str] | None = None,
        body: bytes | None = None,
        timeout: float = 30.0,
        max_bytes: int = 50_000_000,
        tag: Any = None,
        priority: int = 0,
    ) -> None:
        self.method = method
        self.url = url
        self.headers = headers
        self.body = body
        self.timeout = timeout
        self.max_bytes = max_bytes
        self.tag = tag
        self.credentials: BoundCredentials | None = None
        self.secrets: Secrets | None = None  # Sending adds those of the credentials.
        self.conditions: Conditions | None = None
        self.repeatable = method in SAFE_TO_REPEAT
        self.response: Response | None = None
        self.error: PullError | None = None
        self.redirected = False
        self.priority = priority
        self.public_only = False
        self.permit: Permit | None = None
        self.stopped_hop: Any = None
        self.last_origin = ""
        self.counted = False  # A body of its own is counted in a memory budget, or is in `file`.
        self.streams = False
        self.file: BodyFile | None = None

    def release(self) -> None:
        """Say that the response is no longer held, so that others may use its memory. Any thread may, at any time."""
        if self.counted:
            memory.release(self)
            if self.file is not None:
                self.file.close()
