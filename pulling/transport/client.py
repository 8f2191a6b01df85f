"""What a transport asks of an HTTP client. `pulling.clients` exports these classes."""

from abc import ABC, abstractmethod

from pulling.headers import HeaderSource
from pulling.transport.exchange import Outcome
from pulling.transport.hop import Hop
from pulling.transport.options import ConnectionOptions


class Client(ABC):
    """Carries one request at a time. An instance is used by one thread at a time, and not always the same one.

    Redirects, credentials, decompression, size limits, rate slots and redaction are not a client's concern.
    """

    concurrent = False

    def __init__(self, options: ConnectionOptions) -> None:
        self.options = options

    @abstractmethod
    def send(self, hop: Hop) -> tuple[int, HeaderSource]:
        """Connect, call `hop.ready()`, write the request, and pass the body to `hop.receive()` as it comes.

        Return the status and the headers, by `hop.deadline`. To fail, raise a `PullError` whose text holds no secret,
        or any other exception, whose text is then left out.
        """

    def checks_address(self, hop: Hop) -> bool:
        """Say whether this client will set `hop.peer`, and connect to no private address if `hop.public_only`.

        If not, the transport goes by what the host's name resolves to.
        """
        return False

    def close(self) -> None:  # noqa: B027
        """Close the connections that were kept."""


class ConcurrentClient(Client):
    """A client that can also carry many requests on one thread.

    Under a rate it is asked to only if it `can_resume`. `hop.ready()` then raises NoSlotYet rather than wait.
    """

    concurrent = True
    can_resume = False

    @abstractmethod
    def start(self, hop: Hop) -> None:
        """Take on a hop, without waiting."""

    @abstractmethod
    def wait(self, timeout: float) -> list[tuple[Hop, Outcome]]:
        """Work for `timeout` seconds at most. Return the hops that ended, with what `send` would return or raise."""

    @abstractmethod
    def interrupt(self) -> None:
        """Make the present or the next `wait` return. Only this method is called from other threads."""

    def resume(self, hop: Hop) -> None:
        """Call `hop.ready()` again for a hop that met NoSlotYet. Until now, its deadline did not apply."""
        raise NotImplementedError

    def send(self, hop: Hop) -> tuple[int, HeaderSource]:
        self.start(hop)
        while not (ended := self.wait(60.0)):
            pass
        [(_, outcome)] = ended
        if isinstance(outcome, Exception):
            raise outcome
        return outcome
