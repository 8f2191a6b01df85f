"""One request and its response, as a client sees them."""

from collections.abc import Callable, Mapping
from io import BytesIO
from time import monotonic

from pulling.errors import ConnectionLost, TimedOut
from pulling.transport.compression import too_large
from pulling.transport.fetch import Fetch

# Compression makes a short body longer. The exact limit is applied once that is undone.
_COMPRESSION_OVERHEAD = 1024

IsOpen = Callable[[], bool]
Gate = Callable[["Hop", IsOpen | None], None]


class Hop:
    """What a client sends, and where it puts the body that comes back.

    A client reads `method`, `url` (which is `origin` + `target`), `headers`, `body`, `deadline` and `repeatable`, and
    calls `ready`, `time_left` and `receive`. The other attributes belong to the transport.
    """

    __slots__ = (
        "address",
        "began",
        "body",
        "deadline",
        "extra",
        "fetch",
        "gate",
        "headers",
        "method",
        "origin",
        "received",
        "reconnects",
        "redirects",
        "spent",
        "target",
        "url",
        "withdrawn",
        "written",
    )

    address: str  # The URL without credentials.
    began: float
    deadline: float  # In terms of time.monotonic(). It moves on by the time that `ready` waits.
    headers: Mapping[str, str]
    received: BytesIO
    target: str

    def __init__(self, fetch: Fetch, gate: Gate) -> None:
        self.fetch = fetch
        self.gate = gate
        self.method = fetch.method
        self.url = self.address = fetch.url
        self.body = fetch.body
        self.origin = ""
        self.redirects = self.reconnects = 0
        self.spent = 0.0  # Of the timeout, by earlier hops.
        self.extra = False  # It opens one more connection beside busy ones, so its connect time is not typical.
        self.written = False
        self.withdrawn = False

    @property
    def repeatable(self) -> bool:
        """Whether the request may be written again after a kept connection turns out to be dead."""
        return self.fetch.repeatable or self.method != self.fetch.method

    @property
    def sent(self) -> bool:
        """Whether this hop, or one before it, may have reached a server."""
        return self.written or self.redirects > 0

    def ready(self, is_open: IsOpen | None = None) -> None:
        """Wait for leave to write. Call it once connected, just before the first byte, each time the request is sent.

        If it raises, write nothing and let the exception through. After a wait, `is_open()` is asked whether the
        server has kept the connection.
        """
        if self.written and not self.repeatable:
            raise ConnectionLost("the connection closed without an answer")
        self.gate(self, is_open)
        self.written = True

    def time_left(self) -> float:
        """Return the seconds until the deadline, or raise TimedOut."""
        left = self.deadline - monotonic()
        if left <= 0:
            raise self.timed_out()
        return left

    def timed_out(self) -> TimedOut:
        return TimedOut(f"timed out after {self.fetch.timeout:g} s")

    def receive(self, chunk: bytes) -> None:
        """Take the next piece of the body, still compressed. Raise TooLarge once there is too much."""
        self.received.write(chunk)
        if self.received.tell() > self.fetch.max_bytes + _COMPRESSION_OVERHEAD:
            raise too_large(self.fetch.max_bytes)
