"""Which headers a request carries to which origin."""

import re
from base64 import b64encode
from collections.abc import Mapping
from urllib.parse import unquote_to_bytes

from pulling.errors import Unsendable
from pulling.transport import urls
from pulling.transport.compression import DECODERS

DEFAULT_HEADERS = {"User-Agent": "Paceline", "Accept": "*/*", "Accept-Encoding": ", ".join(DECODERS)}

# Any other header may be a secret, whatever its name.
HARMLESS = frozenset(
    {"accept", "accept-encoding", "accept-language", "cache-control", "content-encoding", "content-type"}
    | {"if-modified-since", "if-none-match", "range", "user-agent"}
)
_FRAMING = ("content-length", "transfer-encoding", "expect")
HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_VALUE = re.compile(r"[\t\x20-\x7e\x80-\xff]*")


def merge(*layers: Mapping[str, object] | None) -> dict[str, str]:
    """Lay headers over the defaults; of two with one name, in any case, the later wins."""
    fields = {name.lower(): (name, value) for name, value in DEFAULT_HEADERS.items()}
    for layer in filter(None, layers):
        for name, value in layer.items():
            if not HEADER_NAME.fullmatch(name):
                raise Unsendable("a header's name holds a character that HTTP forbids")
            if value is None:
                raise Unsendable(f"the header {name} has no value")
            value = value_text(value).strip(" \t\r\n")  # A key read from a file ends in a newline.
            if not _VALUE.fullmatch(value):
                raise Unsendable(f"the header {name} holds a character that HTTP forbids")
            fields[name.lower()] = name, value
    for name in _FRAMING:
        fields.pop(name, None)
    # Headers copied from a browser ask for codings that could not be decompressed here.
    if not {*fields["accept-encoding"][1].lower().replace(" ", "").split(",")} <= {"identity", *DECODERS}:
        fields["accept-encoding"] = "Accept-Encoding", DEFAULT_HEADERS["Accept-Encoding"]
    return dict(fields.values())


def value_text(value: object) -> str:
    """Return a header's value as it is sent."""
    return value.decode("latin-1") if isinstance(value, bytes) else urls.as_text(value)


def harmless(headers: Mapping[str, str]) -> dict[str, str]:
    """Keep the headers that may follow a redirect to another origin."""
    return {name: value for name, value in headers.items() if name.lower() in HARMLESS}


def bodiless(headers: Mapping[str, str]) -> dict[str, str]:
    """Drop the headers that describe a body."""
    return {name: value for name, value in headers.items() if not name.lower().startswith("content-")}


def basic_auth(userinfo: str) -> str:
    user, _, password = userinfo.partition(":")
    return "Basic " + b64encode(unquote_to_bytes(f"{user}:{password}")).decode()
