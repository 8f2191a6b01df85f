"""The default client."""

from time import monotonic

from pulling.clients.base import Client
from pulling.clients.reading import read_response
from pulling.clients.wire import Wire
from pulling.errors import ConnectionLost
from pulling.transport.hop import Hop
from pulling.transport.options import ConnectionOptions

_MOST_ORIGINS = 8


class RequestsClient(Client):
    """Uses the layers under requests: its proxy and CA rules, urllib3's connections and `http.client`'s body reader.

    Sessions and pools are left out. They cannot stop between connecting and writing, or keep to a deadline, and they
    log URLs with their queries.
    """

    def __init__(self, options: ConnectionOptions) -> None:
        super().__init__(options)
        self._kept: dict[str, tuple[Wire, float]] = {}

    def send(self, hop: Hop) -> tuple[int, bytes]:
        if hop.origin in self._kept:
            wire, expires = self._kept.pop(hop.origin)
            if monotonic() < expires and wire.is_quiet():
                try:
                    return self._exchange(wire, hop)
                except (OSError, ConnectionLost) as error:
                    # The server may have closed the idle connection just as the request left.
                    if wire.answered or not hop.repeatable or isinstance(error, TimeoutError):
                        raise
            wire.close()
        return self._exchange(Wire(hop, self.options), hop)

    def close(self) -> None:
        for wire, _ in self._kept.values():
            wire.close()
        self._kept.clear()

    def _exchange(self, wire: Wire, hop: Hop) -> tuple[int, bytes]:
        reusable = False
        try:
            wire.write(hop)
            status, head, reusable = read_response(wire, hop)
        finally:
            if not reusable:
                wire.close()
        if reusable:
            wire.rest()
            self._kept[hop.origin] = wire, monotonic() + self.options.keep_alive
            if len(self._kept) > _MOST_ORIGINS:
                self._kept.pop(next(iter(self._kept)))[0].close()
        return status, head
