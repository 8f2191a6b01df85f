"""One request and its response, as a client sees them."""

from collections.abc import Callable, Mapping
from time import monotonic

from pulling.errors import ConnectionLost, Interrupted, PrivateAddress, TimedOut
from pulling.transport import addresses
from pulling.transport.body import Body
from pulling.transport.compression import too_large
from pulling.transport.cookies import Cookies
from pulling.transport.fetch import Fetch
from pulling.transport.memory import UNCOUNTED

# Compression makes a short body longer. The exact limit is applied once that is undone.
_COMPRESSION_OVERHEAD = 1024

IsOpen = Callable[[], bool]
# Decides whether a connected hop may be written now. It returns if so, after a wait if need be, and else raises.
Gate = Callable[["Hop", IsOpen | None], None]


class NoSlotYet(Exception):
    """Raised by `ready` to a client that `can_resume`: keep the hop, write nothing, and wait to be told to resume."""


class NoPermit(Interrupted):
    """The fetch's permit is closed."""


class Hop:
    """What a client sends, and where it puts the body that comes back.

    A client reads `method`, `url` (which is `origin` + `target`), `headers`, `body`, `deadline` and `repeatable`, and
    calls `ready`, `time_left` and `receive`. The other attributes belong to the transport.
    """

    __slots__ = (
        "address",
        "began",
        "body",
        "cookies",
        "deadline",
        "ended",
        "extra_connection",
        "fetch",
        "gate",
        "headers",
        "led_by",
        "method",
        "origin",
        "peer",
        "public_only",
        "received",
        "reconnects",
        "redirects",
        "signed",
        "spent",
        "target",
        "unsigned_body",
        "url",
        "withdrawn",
        "written",
    )

    address: str  # The URL without credentials.
    began: float
    deadline: float  # In terms of time.monotonic(). It moves on by the time that `ready` waits.
    headers: Mapping[str, str]
    received: Body
    target: str

    def __init__(self, fetch: Fetch, gate: Gate) -> None:
        self.fetch = fetch
        self.gate = gate
        self.ended = 0.0  # When the whole response had come.
        self.method = fetch.method
        self.url = self.address = fetch.url
        self.body = self.unsigned_body = fetch.body
        self.cookies: Cookies | None = None
        self.origin = ""
        self.peer = ""  # The server's IP address, from a client that is connected to it with no proxy between.
        self.public_only = fetch.public_only
        self.led_by = ""  # The origin that redirected here, if only its name can tell whether it is public.
        self.redirects = self.reconnects = 0
        self.spent = 0.0  # Of the timeout, by earlier hops.
        self.extra_connection = False  # It connects beside busy connections, so its connect time is not typical.
        self.signed = False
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
        """Wait until the request may be written. Call it once connected, just before the first byte of each sending.

        If it raises, write nothing and let the exception through. After a wait, `is_open()` is asked whether the
        server has kept the connection.
        """
        if self.written and not self.repeatable:
            raise ConnectionLost("the connection closed without an answer")
        if self.public_only and self.peer and not addresses.is_public(self.peer):
            raise PrivateAddress
        self.gate(self, is_open)
        if (permit := self.fetch.permit) is not None and not permit.use():
            raise NoPermit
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
        body = self.received
        body.write(chunk)
        size = body.spooled + body.tell()
        if size > self.fetch.max_bytes + _COMPRESSION_OVERHEAD:
            raise too_large(self.fetch.max_bytes)
        if size > UNCOUNTED:
            body.keep_in_budget(repeatable=self.fetch.repeatable)

    def discard_body(self) -> None:
        if self.origin and self.received.is_counted:  # With no origin the hop never began, and has no body.
            self.received.discard()


def next_hop(fetch: Fetch, gate: Gate) -> Hop:
    """Return the hop with which a submitted fetch begins, or goes on."""
    if fetch.stopped_hop is None:
        return Hop(fetch, gate)
    hop: Hop = fetch.stopped_hop
    hop.gate, fetch.stopped_hop, fetch.error = gate, None, None
    return hop
