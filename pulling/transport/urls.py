"""Taking URLs apart, and putting credentials in and out of them."""

import re
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import quote, unquote_plus, urlencode, urljoin, urlsplit

import idna

_URL = re.compile(r"([^/]*//[^/?#]*)([^#]*)")
_HOST = re.compile(r"[a-z0-9_.-]+|[0-9a-f:.]+")
_DEFAULT_PORTS = {"http": 80, "https": 443}
PUNCTUATION = "!$%&'()*+,/:;=?@[]~"


def origin_of(url: str) -> str:
    """Return `scheme://host[:port]` in lower case, with no default port. Raise ValueError unless it is HTTP(S)."""
    return split(url)[0]


def split(url: str) -> tuple[str, str, str]:
    """Return a URL's origin, its userinfo, and its path with the query."""
    match = _URL.match(url)
    if match is None:
        raise ValueError("the URL is not absolute")
    origin, userinfo = _authority(match[1])
    target = match[2]
    return origin, userinfo, target if target[:1] == "/" else "/" + target


@lru_cache(maxsize=4096)
def _authority(start: str) -> tuple[str, str]:
    parts = urlsplit(start)
    host = _ascii_host(parts.hostname or "")
    if parts.scheme not in _DEFAULT_PORTS or not _HOST.fullmatch(host):
        raise ValueError("the URL needs http or https, and a host")
    if ":" in host:
        host = f"[{host}]"
    port = "" if parts.port in (None, _DEFAULT_PORTS[parts.scheme]) else f":{parts.port}"
    return f"{parts.scheme}://{host}{port}", parts.netloc.rpartition("@")[0]


def _ascii_host(host: str) -> str:
    """Spell a name as browsers do. Python's own codec would make "straße" into "strasse", which is another's."""
    if not host.isascii():
        labels = idna.uts46_remap(host, std3_rules=False).split(".")
        host = ".".join(label if label.isascii() else "xn--" + label.encode("punycode").decode() for label in labels)
    return host.encode("idna").decode()  # This checks the length of each label.


def resolve(base: str, location: str) -> str:
    """Return the URL that a `Location` header means, percent-encoded. Raise ValueError unless it is HTTP(S)."""
    return encode(urljoin(base, location.encode("latin-1").decode(errors="surrogateescape")))


def encode(url: str) -> str:
    """Return an absolute URL percent-encoded, without its fragment. Raise ValueError unless it is HTTP(S)."""
    origin, userinfo, target = split(url)
    if userinfo:
        origin = origin.replace("//", f"//{quote(userinfo, safe='%:')}@")
    return origin + quote(target, safe=PUNCTUATION, errors="surrogateescape")


def as_text(value: Any) -> str:
    """Spell a boolean as JSON does: many servers take "False" for true."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def form(fields: Iterable[tuple[Any, Any]]) -> str:
    """Encode a query or a form. A list repeats its name, and None is left out."""
    pairs = []
    for name, given in fields:
        for value in given if isinstance(given, Iterable) and not isinstance(given, str | bytes) else [given]:
            if isinstance(given, Mapping) or isinstance(value, Mapping):
                raise TypeError("a parameter cannot be a dict")
            if value is not None:
                pairs.append((name, value if isinstance(value, bytes) else as_text(value)))
    return urlencode(pairs)


def with_query(target: str, query: str) -> str:
    """Add an encoded query, in place of any parameters that have its names."""
    if "?" in target:
        names = {decoded(pair)[0] for pair in query.split("&")}
        target = without(target, lambda pair: decoded(pair)[0] in names)
    return target + ("&" if "?" in target else "?") + query


def without(url: str, is_unwanted: Callable[[str], bool]) -> str:
    """Remove some of the query's `name=value`, and leave the rest as it is spelled."""
    start, _, query = url.partition("?")
    kept = [pair for pair in query.split("&") if not is_unwanted(pair)]
    if "&".join(kept) == query:
        return url
    return f"{start}?{'&'.join(kept)}" if any(kept) else start


def decoded(pair: str) -> tuple[str, str]:
    name, _, value = pair.partition("=")
    return unquote_plus(name), unquote_plus(value)
