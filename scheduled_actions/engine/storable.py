"""What can be stored, on every database alike: limits, and checks to make at the call."""

import json
import math
import re
from hashlib import blake2b
from typing import Any, TypeVar

from django.core.serializers.json import DjangoJSONEncoder

from logging_json.masking import mask

NAME_LENGTH = 200
PATH_LENGTH = 300
JSON_BYTES = 1_000_000
JSON_DEPTH = 30  # MariaDB's JSON functions stop at 32.
TEXT_LENGTH = 32_000
LARGEST_INTEGER = 2**63 - 1

T = TypeVar("T")
_REFUSED = re.compile("[\0\ud800-\udfff]")


def check_name(value: Any, field: str, *, length: int = NAME_LENGTH) -> str:
    """Return a name, key or id as text."""
    if value is None or not (text := str(value)).strip():
        raise ValueError(f"{field} is required.")
    if len(text) > length:
        raise ValueError(f"{field} is {len(text)} characters long; the limit is {length}.")
    return _check_text(text, field)


def check_integer(value: Any, field: str, *, least: int = -LARGEST_INTEGER) -> int:
    if not isinstance(value, int) or isinstance(value, bool) or not least <= value <= LARGEST_INTEGER:
        raise ValueError(f"{field} must be a whole number from {least} to {LARGEST_INTEGER}, not {value!r:.60}.")
    return int(value)


def check_json(value: T, field: str, *, limit: int = JSON_BYTES) -> T:
    """Return the value if it will come back from the database as it went in (but for tuples, as lists)."""
    if _measure(value, field, JSON_DEPTH, limit) > limit:
        raise ValueError(f"{field} is too large; the limit is {limit:,} bytes of JSON.")
    return value


def _measure(value: Any, field: str, depth: int, room: int) -> int:
    if isinstance(value, str):
        return 2 + len(_check_text(value, field) if value.isascii() else _check_text(value, field).encode())
    if value is None or isinstance(value, bool):
        return 4
    if isinstance(value, int):
        return 1 + value.bit_length() // 3 if value.bit_length() < 10_000 else room + 1
    if isinstance(value, float):
        if not math.isfinite(value):
            raise ValueError(f"{field} is {value}, which JSON cannot hold.")
        return 8
    if not isinstance(value, dict | list | tuple):
        raise ValueError(f"{field} is a {type(value).__name__}, which JSON cannot hold.")
    if not depth:
        raise ValueError(f"{field:.80} is nested too deeply; the limit is {JSON_DEPTH} levels.")
    size = 2
    for key, item in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(value, dict):
            if not isinstance(key, str):
                raise ValueError(f"{field} has the key {key!r:.60}; JSON's keys are text.")
            size += 3 + len(_check_text(key, field))
        size += 1 + _measure(item, f"{field}[{key!r:.60}]", depth - 1, room - size)
        if size > room:
            break
    return size


def _check_text(text: str, field: str) -> str:
    if _REFUSED.search(text):
        raise ValueError(f"{field} holds a NUL or a lone surrogate, which databases refuse.")
    return text


def as_text(text: str, *, length: int = TEXT_LENGTH) -> str:
    """Make any text fit for a record: masked, free of what databases refuse, and cut in the middle if long."""
    if len(text) > length:
        # Mask a margin too, so that the cut cannot leave half of a secret.
        half = length // 2
        head, tail = mask(text[: half + 1000])[:half], mask(text[-half - 1000 :])[-half:]
        text = f"{head}\n[{len(text) - length:,} characters cut]\n{tail}"
    else:
        text = mask(text)
    return _REFUSED.sub("\ufffd", text)


def as_json(value: Any) -> Any:
    """Make any value fit for a record: itself if it is JSON, else the nearest readable thing."""
    try:
        return check_json(value, "value")
    except ValueError:
        pass
    try:
        text = json.dumps(value, default=_nearest, ensure_ascii=False)
        return check_json(_mend(json.loads(text, parse_constant=str)), "value")
    except Exception:
        return as_text(_repr(value))


def _nearest(value: Any) -> Any:
    try:
        return list(value) if isinstance(value, set | frozenset) else DjangoJSONEncoder().default(value)
    except TypeError:
        return _repr(value)


def _mend(value: Any) -> Any:
    if isinstance(value, dict):
        return {_mend(key): _mend(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_mend(item) for item in value]
    return _REFUSED.sub("\ufffd", value) if isinstance(value, str) else value


def _repr(value: Any) -> str:
    try:
        return repr(value)
    except Exception:
        return f"<{type(value).__name__}>"


def digest(data: bytes) -> int:
    """Return a stable hash that fits a signed 64-bit column."""
    return int.from_bytes(blake2b(data, digest_size=8).digest(), signed=True)
