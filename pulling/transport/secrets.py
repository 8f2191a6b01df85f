"""The secrets that went with a request, and how to find them in whatever a provider sends back."""

import html
import re
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from urllib.parse import unquote

from logging_json.masking import remember_secret
from pulling.transport import urls
from pulling.transport.outgoing import HARMLESS, value_text

SHORTEST = 6  # A value such as "json" turns up by chance.
_SETTING = re.compile(r"(?:version|format|timestamp|date)$", re.IGNORECASE)
_SCHEME = re.compile(r"[A-Za-z-]+ +(\S+)")
_WORD = re.compile(r"[A-Za-z0-9]+")
_TO_URL_SAFE = str.maketrans("+ /", "--_")


@dataclass(frozen=True, repr=False)
class Secrets:
    """What only `origin` may see. `params` are names with values, of any length. `signatures` are of one request."""

    origin: str
    values: frozenset[str] = frozenset()
    params: frozenset[tuple[str, str]] = frozenset()
    signatures: frozenset[str] = frozenset()

    def __bool__(self) -> bool:
        return bool(self.values or self.params or self.signatures)

    def keep_masked(self) -> None:
        """Have logs and errors mask these, as the latest of their origin's."""
        for value in self.values:
            remember_secret(value, source=self.origin)
        for value in self.signatures:
            remember_secret(value)

    def occur_in(self, text: str) -> bool:
        """Say whether a text holds a secret: in any case, percent-encoded, escaped for HTML, or in Base64."""
        readings = {_folded(text), _folded(html.unescape(text))}
        for _ in range(3):  # A URL may be a parameter of a URL that is a parameter of another.
            readings.add(_folded(text := unquote(text)))
        return any(spelling in reading for spelling in self._spellings for reading in readings)

    @cached_property
    def _spellings(self) -> list[str]:
        return [_folded(each) for value in self.values | self.signatures for each in _with_base64(value)]

    def echoed_in(self, *parts: bytes) -> "Secrets":
        """Return those that a response may hold. Escaping leaves letters and digits alone, so it goes by these."""

        def is_echoed(value: str) -> bool:
            word = max(_WORD.findall(value), key=len, default="").encode()
            return any(word in part for part in parts)

        params = frozenset(pair for pair in self.params if is_echoed(pair[1]))
        return Secrets(
            self.origin,
            frozenset(filter(is_echoed, self.values)),
            params,
            frozenset(filter(is_echoed, self.signatures)),
        )

    def without_params(self, url: str) -> str:
        """Return a URL without the parameters that each request is given anyway."""
        return urls.without(url, lambda pair: urls.decoded(pair) in self.params) if self.params else url

    def for_another_origin(self, url: str) -> str | None:
        """Return a URL without the parameters that hold a secret, or None if one is elsewhere in it."""
        url = urls.without(self.without_params(url), self.occur_in)
        return None if self.occur_in(url) else url

    def masked(self, url: str) -> str:
        """Return an absolute URL with stars for each segment or value that holds a secret."""
        origin, _, target = urls.split(url)
        masked = re.sub(r"[^/?&=;]+", lambda part: "***" if self.occur_in(part[0]) else part[0], target)
        return origin + ("/***" if self.occur_in(masked) else masked)

    def to_json(self) -> list[Any]:
        return [self.origin, sorted(self.values), sorted(self.params), sorted(self.signatures)]

    @classmethod
    def union(cls, many: Sequence["Secrets"]) -> "Secrets":
        """Join the secrets of one origin."""
        return cls(
            many[0].origin,
            frozenset(value for each in many for value in each.values),
            frozenset(pair for each in many for pair in each.params),
            frozenset(value for each in many for value in each.signatures),
        )

    @classmethod
    def from_json(cls, stored: list[Any]) -> "Secrets":
        origin, values, params, signatures = stored
        return cls(origin, frozenset(values), frozenset(map(tuple, params)), frozenset(signatures))


def values_in(headers: Mapping[str, Any], params: Iterable[tuple[str, str]] = ()) -> frozenset[str]:
    """Return the secrets among headers and parameters: every value, but for those that plainly are settings."""
    values = [value for name, value in params if not _SETTING.search(name)]
    for name, given in headers.items():
        if name.lower() in HARMLESS or _SETTING.search(name):
            continue
        values.append(value := value_text(given).strip())
        if name.lower() == "cookie":
            values += [cookie.partition("=")[2].strip() for cookie in value.split(";")]
        elif token := _SCHEME.fullmatch(value):  # Of "Bearer abc", the token also turns up alone.
            values.append(token[1])
            if value.lower().startswith("basic "):
                with suppress(ValueError):
                    values.append(password_in(b64decode(token[1]).decode()))
    return frozenset(value for value in values if len(value) >= SHORTEST)


def password_in(userinfo: str) -> str:
    """Return the secret half of `user:password`. Some providers take a key as the user, with a dummy password."""
    user, _, password = userinfo.partition(":")
    return password if len(password) >= SHORTEST else user


def _with_base64(value: str) -> Iterator[str]:
    yield value
    raw = value.encode(errors="replace")
    for skipped in range(3):  # Base64 takes three bytes at a time, and the value may begin at any of them.
        if len(encoded := b64encode(raw[skipped : len(raw) - (len(raw) - skipped) % 3])) >= 8:
            yield encoded.decode()


def _folded(text: str) -> str:
    return text.lower().translate(_TO_URL_SAFE)
