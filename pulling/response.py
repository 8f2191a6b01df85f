"""What a provider answered."""

import json
from base64 import b64decode, b64encode
from email.message import Message
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Self

import orjson
import webencodings

from pulling.headers import Headers, HeaderSource

if TYPE_CHECKING:
    from pulling.request import Request

_DIGITS_TO_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_LONG_NUMBER = b"0" * 19


class Response:
    """A whole response, decompressed.

    `url` is where it came from after redirects, without the provider's credentials. `elapsed` is in seconds.
    """

    __slots__ = ("content", "elapsed", "headers", "request", "status", "url")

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

    def __repr__(self) -> str:
        return f"<Response {self.status}, {len(self.content)} bytes>"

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

    def _decode(self, errors: str) -> str:
        content_types = self.headers.get_all("content-type") or [""]
        return webencodings.decode(self.content, _encoding(content_types[-1]), errors)[0]


@lru_cache(maxsize=256)
def _encoding(content_type: str) -> webencodings.Encoding:
    message = Message()
    message["Content-Type"] = content_type
    return webencodings.lookup(message.get_content_charset("")) or webencodings.UTF8
