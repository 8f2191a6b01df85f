"""The default client."""

from time import monotonic
from typing import Any

import requests
from requests.adapters import HTTPAdapter
from requests.structures import CaseInsensitiveDict
from urllib3.util import Timeout

from pulling.clients.environment import proxy_for
from pulling.clients.http_connection import Connection, HTTPResponse
from pulling.errors import ConnectionLost, TooLarge
from pulling.headers import Headers, HeaderSource
from pulling.transport.client import Client
from pulling.transport.hop import Hop
from pulling.transport.options import ConnectionOptions

_MOST_ORIGINS = 8
_CHUNK = 16_384  # Each of a thousand threads may hold two, which no budget counts.
_NO_TIMEOUT = Timeout(None)  # The connection keeps the hop's deadline, which requests' timeouts could not.


class RequestsClient(Client):
    """Sends through requests' `HTTPAdapter.send` and `http.client`, so that whatever patches those sees its requests.

    There is no `Session`: redirects and credentials are the transport's work, and cookies are not kept.
    """

    def __init__(self, options: ConnectionOptions) -> None:
        super().__init__(options)
        self._pool = _Pool(options)
        self._adapter = _Adapter(self._pool)

    def send(self, hop: Hop) -> tuple[int, HeaderSource]:
        request = requests.PreparedRequest()
        request.method, request.url, request.body = hop.method, hop.url, hop.body
        request.headers = CaseInsensitiveDict(hop.headers)
        if hop.body is not None:
            request.headers["Content-Length"] = str(len(hop.body))
        self._pool.hop = hop
        try:
            response = self._adapter.send(request, stream=True, timeout=_NO_TIMEOUT)  # type: ignore[arg-type]
            return _receive(response, hop)
        except requests.ConnectionError as error:
            cause = error.args[0] if error.args else None  # requests wraps the socket's own error.
            raise cause if isinstance(cause, OSError) else error from None
        finally:
            self._pool.finish()

    def checks_address(self, hop: Hop) -> bool:
        return not proxy_for(hop.origin)

    def close(self) -> None:
        self._pool.close()


def _receive(response: requests.Response, hop: Hop) -> tuple[int, HeaderSource]:
    headers: HeaderSource
    if isinstance(response.raw, HTTPResponse):
        headers = response.raw.head
    else:  # A mock has answered in place of the network, and `iter_content` will decompress its body.
        headers = [(name, value) for name, value in response.headers.items() if name.lower() != "content-encoding"]
        if not hop.written:
            hop.ready()
    try:
        for chunk in response.iter_content(_CHUNK):
            hop.receive(chunk)
    except TooLarge as error:
        error.status, error.headers = response.status_code, Headers(headers)
        raise
    return response.status_code, headers


class _Pool:
    """Keeps a connection to each origin, and sends the current `hop` for the adapter.

    urllib3's pools cannot stop between connecting and writing, or keep to a deadline, and they log whole URLs.
    """

    hop: Hop

    def __init__(self, options: ConnectionOptions) -> None:
        self._options = options
        self._kept: dict[str, tuple[Connection, float]] = {}  # Each with the time at which it expires.
        self._in_use: Connection | None = None

    def urlopen(self, method: str, url: str, body: bytes | None, headers: Any, **_: Any) -> HTTPResponse:
        hop = self.hop
        if hop.origin in self._kept:
            connection, expires = self._kept.pop(hop.origin)
            self._in_use = connection
            if monotonic() < expires and connection.is_quiet():
                try:
                    return connection.exchange(hop, method, url, body, headers)
                except (OSError, ConnectionLost) as error:
                    # The server may have closed the idle connection just as the request left.
                    if connection.answered or not hop.repeatable or isinstance(error, TimeoutError):
                        raise
        if self._in_use is not None:
            self._in_use.disconnect()
            self._in_use = None
        self._in_use = Connection(hop, self._options)
        return self._in_use.exchange(hop, method, url, body, headers)

    def finish(self) -> None:
        """Keep the connection that was used if its response was read to the end, and otherwise close it."""
        connection, self._in_use, origin = self._in_use, None, self.hop.origin
        del self.hop
        if connection is not None and connection.finish():
            self._kept[origin] = connection, monotonic() + self._options.keep_alive
            if len(self._kept) > _MOST_ORIGINS:
                self._kept.pop(next(iter(self._kept)))[0].disconnect()

    def close(self) -> None:
        while self._kept:
            self._kept.popitem()[1][0].disconnect()


class _Adapter(HTTPAdapter):
    """Overrides the steps of `send` that requests offers to subclasses, to use our pool and do no needless work."""

    def __init__(self, pool: _Pool) -> None:
        self._pool = pool
        super().__init__()

    def init_poolmanager(self, *arguments: Any, **options: Any) -> None:
        pass

    def get_connection_with_tls_context(self, *arguments: Any, **options: Any) -> Any:
        return self._pool

    def cert_verify(self, *arguments: Any, **options: Any) -> None:
        """Do nothing: each connection is verified as it opens, by the provider's options."""

    def request_url(self, request: requests.PreparedRequest, proxies: Any) -> str:
        hop = self._pool.hop
        return hop.target if request.url == hop.url else request.path_url

    def build_response(self, req: requests.PreparedRequest, resp: Any) -> requests.Response:
        if not isinstance(resp, HTTPResponse):
            return super().build_response(req, resp)
        response = requests.Response()
        response.status_code, response.reason, response.raw = resp.status, resp.reason, resp
        response.headers = CaseInsensitiveDict(resp.headers.raw_items())
        response.url, response.request = req.url or "", req
        return response
