"""Turn any value into masked text of bounded size, without ever raising."""

import json
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, time
from enum import Enum
from typing import Any

from . import masking
from .masking import mask, mask_data

CUT = "...[cut]"
SHORTEST_CUT = 128
_MOST_HARMLESS = 4096


class Limits:
    """The most bytes in a value and in a line. Lucene refuses a term over 32,766; journald splits at 49,152."""

    value = 32_000
    line = 48_000


def cut(text: str, limit: int) -> str:
    """Return text that encodes as at most `limit` bytes of valid UTF-8."""
    encoded = text.encode(errors="backslashreplace")
    if len(encoded) <= limit:
        return encoded.decode()
    return encoded[: limit - len(CUT)].decode(errors="ignore") + CUT


def cut_middle(text: str, limit: int) -> str:
    """Cut as `cut` does, but keep both ends: a traceback names its error last."""
    encoded = text.encode(errors="backslashreplace")
    if len(encoded) <= limit:
        return encoded.decode()
    half = (limit - len(CUT)) // 2
    return encoded[:half].decode(errors="ignore") + CUT + encoded[-half:].decode(errors="ignore")


def clean(text: str) -> str:
    """Mask, then cut: the other order could leave half a secret that no pattern knows."""
    harmless = masking.harmless
    if text in harmless:
        return text
    cleaned = mask(text[: Limits.value * 4])
    if len(cleaned) > SHORTEST_CUT or not cleaned.isascii():
        cleaned = cut(cleaned, Limits.value)
    elif cleaned == text:
        if len(harmless) >= _MOST_HARMLESS:
            harmless.clear()
        harmless.add(text)
    return cleaned


def printable(value: object) -> str:
    """Return `str(value)`, or the nearest thing that works."""
    for convert in (str, repr):
        with suppress(Exception):
            return str.__str__(convert(value))
    return f"<unprintable {type(value).__name__}>"


def to_text(value: Any) -> str:
    """Return a field's value as it is logged. Containers become JSON text."""
    with suppress(Exception):
        if isinstance(value, Enum):
            value = value.value
        if isinstance(value, date | time):
            value = value.isoformat()
        elif isinstance(value, bytes | bytearray):
            value = value.decode(errors="backslashreplace")
        elif isinstance(value, bool | Mapping | list | tuple | set | frozenset):
            value = mask_data(value)
            value = json.dumps(value, default=printable, ensure_ascii=False)
    return clean(printable(value))


def interpolate(message: object, args: Any) -> str:
    """Apply %-style arguments as the standard library does; if they do not fit, append them. Nothing is masked."""
    text = printable(message) if type(message) is not str else message
    if not args:
        return text
    if type(args) is tuple and len(args) == 1 and issubclass(type(args[0]), Mapping) and "%(" in text:
        args = args[0]
    try:
        return text % args
    except Exception:
        shown = ", ".join(map(printable, args if isinstance(args, tuple) else [args]))
        # The arguments lose their place after "password=", so the template has to speak for them.
        return f"{text} [arguments: {shown if mask(text) == text else 'masked'}]"
