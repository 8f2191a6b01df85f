"""What a provider answered."""

import json
from base64 import b64decode, b64encode
from collections.abc import Iterator
from datetime import datetime
from email.message import Message
from functools import lru_cache
from io import BytesIO, IncrementalNewlineDecoder
from typing import IO, TYPE_CHECKING, Any, Self

import orjson
import webencodings

from pulling.headers import Headers, HeaderSource

if TYPE_CHECKING:
    from pulling.request import Request
    from pulling.transport.secrets import Secrets
    from pulling.transport.streams import BodyFile

_DIGITS_TO_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_LONG_NUMBER = b"0" * 19
_PIECE = 65_536
_START = 1_000_000


class Response:
    """A whole response, decompressed.

    `url` is where it came from after redirects, without the provider's credentials. `elapsed` is in seconds.
    """

    __slots__ = ("_file", "content", "elapsed", "headers", "received_at", "request", "secrets", "status", "url")

    replayed = False  # Whether it was kept, and is being handled again.

    def __init__(
        self,
        status: int = 200,
        headers: HeaderSource = (),
        content: bytes = b"",
        url: str = "",
        elapsed: float = 0.0,
        request: Any = None,
    ) -> None:
        self.status = status
        self.headers = headers if type(headers) is Headers else Headers(headers)
        self.content = content
        self.url = url
        self.elapsed = elapsed
        self.request: Request = request
        self._file: IO[bytes] | None = None
        self.received_at: datetime | None = None  # None only in a response that was made by hand.
        self.secrets: Secrets | None = None  # Those that went with the request, and that it may echo.

    def __repr__(self) -> str:
        return f"<Response {self.status}, {len(self._body())} bytes>"

    @property
    def file(self) -> IO[bytes]:
        """The body as a binary file. It is at its start when a handler is called."""
        if self._file is None or self._file.closed:
            self._file = self._open()
        return self._file

    def lines(self) -> Iterator[str]:
        """Yield the body's lines, decoded as for `text` and without their ends. Each call begins at the first."""
        body, newlines = self._body(), IncrementalNewlineDecoder(None, translate=True)
        pieces = (body[first : first + _PIECE] for first in range(0, len(body), _PIECE))
        unfinished: list[str] = []
        for text in webencodings.iter_decode(pieces, self._declared_encoding(), "replace")[0]:
            *ended, rest = newlines.decode(text).split("\n")
            if ended:
                ended[0], unfinished = "".join([*unfinished, ended[0]]), []
                yield from ended
            unfinished.append(rest)
        if last := "".join(unfinished) + newlines.decode("", final=True):
            yield last.removesuffix("\n")

    def _rewind(self) -> None:
        """Have `file` begin at the start again."""
        self._file = None

    @property
    def text(self) -> str:
        """The body, decoded by its BOM, else its declared charset, else as UTF-8. Invalid bytes become U+FFFD."""
        return self._decode("replace")

    def json(self) -> Any:
        """Parse the body, decoded as for `text`. Raise ValueError if it is not JSON, or not valid in its charset."""
        content = self.content
        # orjson would round an integer past 64 bits to a float.
        if _LONG_NUMBER not in content.translate(_DIGITS_TO_ZEROS):
            try:
                return orjson.loads(content if content.isascii() else self._decode("strict"))
            except orjson.JSONDecodeError:
                pass  # It also refuses NaN, Infinity and lone surrogates, which servers do send.
        return json.loads(self._decode("strict"), strict=False)

    def to_json(self) -> dict[str, Any]:
        """Return a form that any database's JSON column can hold, without `request`."""
        return {
            "status": self.status,
            "headers": [[name, value.replace("\0", " ")] for name, value in self.headers.pairs()],
            "content": b64encode(self.content).decode(),
            "url": self.url,
            "elapsed": self.elapsed,
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> Self:
        """Rebuild a response from the result of `to_json`."""
        return cls(stored["status"], stored["headers"], b64decode(stored["content"]), stored["url"], stored["elapsed"])

    def _body(self) -> "bytes | BodyFile":
        return self.content

    def _open(self) -> IO[bytes]:
        return BytesIO(self.content)

    def _decode(self, errors: str) -> str:
        return webencodings.decode(self.content, self._declared_encoding(), errors)[0]

    def _declared_encoding(self) -> webencodings.Encoding:
        return _encoding((self.headers.get_all("content-type") or [""])[-1])


class ReplayedResponse(Response):
    __slots__ = ()
    replayed = True


class StreamedResponse(Response):
    """A response whose body is in a temporary file. `content`, `text` and `json()` read all of it into memory."""

    __slots__ = ("body",)

    def __init__(self, status: int, headers: Headers, body: "BodyFile", url: str, elapsed: float) -> None:
        self.status, self.headers, self.body, self.url, self.elapsed = status, headers, body, url, elapsed
        self.request = self.received_at = self.secrets = self._file = None  # type: ignore[assignment]

    @property
    def content(self) -> bytes:  # type: ignore[override]
        return self.body[:]

    def with_its_start(self) -> Response:
        """Return a response that has only the start of the body, for code that may not expect a long one."""
        short = Response(self.status, self.headers, self.body[:_START], self.url, self.elapsed, self.request)
        short.received_at = self.received_at
        return short

    def _body(self) -> "BodyFile":
        return self.body

    def _open(self) -> IO[bytes]:
        return self.body.reader()


@lru_cache(maxsize=256)
def _encoding(content_type: str) -> webencodings.Encoding:
    message = Message()
    message["Content-Type"] = content_type
    return webencodings.lookup(message.get_content_charset("")) or webencodings.UTF8
