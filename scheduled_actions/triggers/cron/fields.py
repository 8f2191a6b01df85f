"""One field of a cron expression, expanded to the numbers that it matches."""

import re
from dataclasses import dataclass
from functools import lru_cache
from hashlib import sha256

_ITEM = re.compile(r"(?:\*|(?P<first>\w+)(?:-(?P<last>\w+))?|(?=/))(?:/(?P<step>[0-9]+))?")
_HASHED = re.compile(r"H(?:\((?P<first>\w+)-(?P<last>\w+)\))?(?:/(?P<step>[0-9]+))?")
_MONTHS = "JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER NOVEMBER DECEMBER"
_WEEKDAYS = "SUNDAY MONDAY TUESDAY WEDNESDAY THURSDAY FRIDAY SATURDAY"


@dataclass(frozen=True, eq=False)
class Field:
    name: str
    low: int
    high: int
    cycle: int | None  # After how many values the field comes round, as a range such as 22-2 needs.
    names: str = ""

    def number(self, text: str) -> int:
        """Read one value, given as a number or a name."""
        if text.isdecimal() and self.low <= int(text) <= self.high:
            return int(text)
        for number, name in enumerate(self.names.split(), self.low):
            if text in (name, name[:3]):
                return number
        names = " or a name" if self.names else ""
        raise ValueError(f"the {self.name} must be from {self.low} to {self.high}{names}, not {text!r}")

    def expand(self, text: str, seed: str, *, quartz: bool) -> tuple[int, ...]:
        """List in order the values of a field such as "1,10-20/5"."""
        if "H" in text:
            text = ",".join(self._pick(item, seed, quartz) for item in text.split(","))
        return _expand(self, text, quartz)

    def values(self, item: str, quartz: bool) -> list[int]:
        match = _ITEM.fullmatch(item)
        if not match:
            raise ValueError(f"the {self.name} has {item!r} where a value, a range or a step belongs")
        first, last = self.low, self.high
        if match["first"]:
            first = self.number(match["first"])
            last = self.number(match["last"]) if match["last"] else last if match["step"] else first
        if last < first:
            if not self.cycle:
                raise ValueError(f"the {self.name} range {item} runs backwards")
            last += self.cycle
        values = range(first, last + 1, self._step(match["step"], quartz))
        return [(value - self.low) % self.cycle + self.low for value in values] if self.cycle else list(values)

    def _step(self, text: str | None, quartz: bool) -> int:
        step = int(text or 1)
        if step == 0:
            raise ValueError(f"the {self.name} cannot have a step of 0")
        if quartz and step > self.high:
            raise ValueError(f"the {self.name} cannot have a step over {self.high}; an interval trigger can")
        return step

    def _pick(self, item: str, seed: str, quartz: bool) -> str:
        """Replace an `H` with values that depend on the seed alone. Changing how would move every such schedule."""
        match = _HASHED.fullmatch(item)
        if not match or not self.cycle:
            return item
        if match["first"]:
            first, last = self.number(match["first"]), self.number(match["last"])
        else:  # Every month has a 28th.
            first, last = self.low, 28 if self is DAY and not match["step"] else self.low + self.cycle - 1
        if last < first:
            raise ValueError(f"the {self.name} range {item} runs backwards")
        draw = int.from_bytes(sha256(f"{self.name}:{seed}".encode(errors="surrogatepass")).digest()[:8])
        if not match["step"]:
            return str(first + draw % (last - first + 1))
        step = self._step(match["step"], quartz)
        return f"{first + draw % min(step, last - first + 1)}-{last}/{step}"


@lru_cache(maxsize=4096)
def _expand(field: Field, text: str, quartz: bool) -> tuple[int, ...]:
    return tuple(sorted({value for item in text.split(",") for value in field.values(item, quartz)}))


SECOND = Field("second", 0, 59, 60)
MINUTE = Field("minute", 0, 59, 60)
HOUR = Field("hour", 0, 23, 24)
DAY = Field("day of the month", 1, 31, 31)
MONTH = Field("month", 1, 12, 12, _MONTHS)
UNIX_WEEKDAY = Field("weekday", 0, 7, 7, _WEEKDAYS)
QUARTZ_WEEKDAY = Field("weekday", 1, 7, 7, _WEEKDAYS)
YEAR = Field("year", 1970, 2199, None)
