"""Taking URLs apart, and putting credentials in and out of them."""

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any
from urllib.parse import parse_qsl, quote, unquote_plus, urlencode, urljoin, urlsplit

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
    host = (parts.hostname or "").encode("idna").decode()
    if parts.scheme not in _DEFAULT_PORTS or not _HOST.fullmatch(host):
        raise ValueError("the URL needs http or https, and a host")
    if ":" in host:
        host = f"[{host}]"
    port = "" if parts.port in (None, _DEFAULT_PORTS[parts.scheme]) else f":{parts.port}"
    return f"{parts.scheme}://{host}{port}", parts.netloc.rpartition("@")[0]


def resolve(base: str, location: str) -> str:
    """Return the URL that a `Location` header means, percent-encoded. Raise ValueError unless it is HTTP(S)."""
    return encode(urljoin(base, location.encode("latin-1").decode(errors="surrogateescape")))


def encode(url: str) -> str:
    """Return an absolute URL percent-encoded, without its fragment. Raise ValueError unless it is HTTP(S)."""
    origin, userinfo, target = split(url)
    if userinfo:
        origin = origin.replace("//", f"//{quote(userinfo, safe='%:')}@")
    return origin + quote(target, safe=PUNCTUATION, errors="surrogateescape")


def with_params(target: str, params: Mapping[str, Any]) -> str:
    return target + ("&" if "?" in target else "?") + urlencode(params, doseq=True)


def without_params(url: str, params: Mapping[str, Any]) -> str:
    """Remove these names with these values from the query, and leave the rest as it is spelled."""
    start, _, query = url.partition("?")
    unwanted = parse_qsl(urlencode(params, doseq=True), keep_blank_values=True)
    kept = [pair for pair in query.split("&") if tuple(map(unquote_plus, pair.partition("=")[::2])) not in unwanted]
    return f"{start}?{'&'.join(kept)}" if any(kept) else start
