from collections.abc import Mapping
from typing import Any, Protocol

from pulling.errors import PullError
from pulling.response import Response

SAFE_TO_REPEAT = frozenset(("GET", "HEAD", "OPTIONS", "TRACE", "PUT", "DELETE"))


class BoundCredentials(Protocol):
    """Secrets, and the one origin that may see them, spelled as `origin_of` does."""

    @property
    def origin(self) -> str: ...
    @property
    def headers(self) -> Mapping[str, str] | None: ...
    @property
    def params(self) -> Mapping[str, Any] | None: ...


class Fetch:
    """One try at a request, redirects included. It ends with exactly one of `response` and `error`.

    `url` is absolute, ASCII and percent-encoded. `timeout` covers connecting and every redirect, but not the wait for
    a slot or a thread. Unless `repeatable`, the request is never written twice. `tag` is the caller's own.
    """

    __slots__ = (
        "body",
        "credentials",
        "error",
        "headers",
        "max_bytes",
        "method",
        "redirected",
        "repeatable",
        "response",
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
    ) -> None:
        self.method = method
        self.url = url
        self.headers = headers
        self.body = body
        self.timeout = timeout
        self.max_bytes = max_bytes
        self.tag = tag
        self.credentials: BoundCredentials | None = None
        self.repeatable = method in SAFE_TO_REPEAT
        self.response: Response | None = None
        self.error: PullError | None = None
        self.redirected = False
