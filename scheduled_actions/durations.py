"""Lengths of time, as users give them and as they read them."""

import numbers
import re
import reprlib
from datetime import timedelta
from decimal import Decimal
from typing import TypeAlias

Duration: TypeAlias = timedelta | float | str

LONGEST = 36_525 * 86_400  # 100 years
_LONGEST_TEXT = 100
_SHORT = re.compile(r"([0-9]{1,12}(?:\.[0-9]{1,9})?) ?([smhd])")
_SHORT_UNITS = {"s": 1, "m": 60, "h": 3_600, "d": 86_400}
_UNITS = (("day", 86_400), ("hour", 3_600), ("minute", 60))


def to_seconds(value: object, field: str, *, allow_zero: bool = True) -> float:
    """Read a timedelta, seconds, "15m" or "PT15M" as seconds, or raise a ValueError that names `field`."""
    seconds = value if type(value) is float or type(value) is int else _read(value, field)
    if not 0 <= seconds <= LONGEST:  # NaN fails this too.
        raise ValueError(f"{field}: must be between 0 seconds and 100 years")
    if not seconds and not allow_zero:
        raise ValueError(f"{field}: must be longer than 0 seconds")
    return float(seconds)


def in_words(seconds: float) -> str:
    """Spell out a duration, such as "1 hour 30 minutes"."""
    rest = round(seconds, 6)
    amounts = []
    for unit, size in _UNITS:
        amount, rest = divmod(rest, size)
        amounts.append((f"{amount:.0f}", unit))
    amounts.append((f"{rest:.6f}".rstrip("0").rstrip("."), "second"))
    words = [f"{amount} {unit}{'' if amount == '1' else 's'}" for amount, unit in amounts if amount != "0"]
    return " ".join(words) or "0 seconds"


def _read(value: object, field: str) -> float:
    if isinstance(value, timedelta):
        return value.total_seconds()
    if not isinstance(value, str | numbers.Real | Decimal) or isinstance(value, bool):
        raise ValueError(f"{field}: expected seconds or a timedelta, not {type(value).__name__}")
    try:
        return float(value)
    except (ValueError, OverflowError):
        if short := _SHORT.fullmatch(str(value).strip().lower()):
            return float(short[1]) * _SHORT_UNITS[short[2]]
        return _read_iso(str(value), field)


def _read_iso(given: str, field: str) -> float:
    import isodate

    text = given.strip().upper()
    refusal = f'{field}: {reprlib.repr(given)} is neither seconds nor a duration such as "15m", "1d" or "PT10M"'
    # isodate reads "PT" as zero, and "P1DT" as a day.
    if len(text) > _LONGEST_TEXT or text.endswith("T"):
        raise ValueError(refusal)
    try:
        duration = isodate.parse_duration(text)
    except (ValueError, ArithmeticError):
        raise ValueError(refusal) from None
    if not isinstance(duration, timedelta):
        raise ValueError(f"{field}: months and years have no fixed length; use days (ten minutes is PT10M, not P10M)")
    return duration.total_seconds()
