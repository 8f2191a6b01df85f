"""The headers of a response."""

import re
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime

LONGEST_RETRY_AFTER = 6 * 3600.0

# A header block as it came over the wire, a mapping, or pairs of name and value.
HeaderSource = bytes | Mapping[str, str] | Iterable[tuple[str, str]]

_FIELD = re.compile(r"^([^\s:]+)[ \t]*:(.*(?:\n[ \t].*)*)", re.MULTILINE)
_FOLD = re.compile(r"\r?\n[ \t]+")
_SECONDS = re.compile(r"[0-9]+(\.[0-9]+)?")


class Headers(Mapping[str, str]):
    """A read-only mapping that ignores the case of names. The values of a repeated header are joined by commas."""

    __slots__ = ("_fields", "_source")

    def __init__(self, source: HeaderSource = ()) -> None:
        self._source = source
        self._fields: dict[str, list[tuple[str, str]]] | None = None

    def __getitem__(self, name: str) -> str:
        return ", ".join([value for _, value in self._parsed()[name.lower()]])

    def __contains__(self, name: object) -> bool:
        if not isinstance(name, str):
            return False
        name = name.lower()
        # Every response is asked for headers that it mostly lacks, and a search is much cheaper than parsing.
        if isinstance(self._source, bytes) and name.encode() not in self._source.lower():
            return False
        return name in self._parsed()

    def __iter__(self) -> Iterator[str]:
        return (fields[0][0] for fields in self._parsed().values())

    def __len__(self) -> int:
        return len(self._parsed())

    def __repr__(self) -> str:
        return f"<Headers: {', '.join(self)}>"

    def may_name(self, word: str) -> bool:
        """Say cheaply whether some header's name may hold this word, which is in lower case."""
        if isinstance(self._source, bytes):
            return word.encode() in self._source.lower()
        return word in " ".join(self._parsed())

    def get_all(self, name: str) -> list[str]:
        """Return each value of a repeated header, such as `Set-Cookie`."""
        return [value for _, value in self._parsed().get(name.lower(), ())]

    def pairs(self) -> list[tuple[str, str]]:
        """Return every name and value, with repeated headers kept apart."""
        return [field for fields in self._parsed().values() for field in fields]

    def _parsed(self) -> dict[str, list[tuple[str, str]]]:
        if self._fields is None:
            source = self._source
            if isinstance(source, bytes):
                source = _FIELD.findall(source.decode("latin-1"))
            elif isinstance(source, Mapping):
                source = source.items()
            fields: dict[str, list[tuple[str, str]]] = {}
            for name, value in source:
                if "\n" in value:
                    value = _FOLD.sub(" ", value)
                fields.setdefault(name.lower(), []).append((name, value.strip(" \t\r")))
            self._fields = fields
        return self._fields


def retry_after(headers: Mapping[str, str], now: datetime) -> float | None:
    """Return the seconds that `Retry-After` asks for, six hours at most, or None if it is missing or nonsense.

    A date is measured from the response's own `Date` where there is one, since the provider's clock may be off.
    """
    if not isinstance(headers, Headers):
        headers = Headers(headers)
    values = headers.get_all("retry-after")
    if not values:
        return None
    if _SECONDS.fullmatch(values[0]):
        return min(float(values[0]), LONGEST_RETRY_AFTER)
    if (moment := _date(values[0])) is None:
        return None
    seconds = (moment - providers_time(headers, now)).total_seconds()
    return min(seconds, LONGEST_RETRY_AFTER) if seconds >= 0 else None


def providers_time(headers: Headers, now: datetime) -> datetime:
    """Return the time by the provider's own clock. `Date` has whole seconds, so `now` stands in as far as it agrees."""
    date = _date(headers.get("date", ""))
    return now if date is None or timedelta(0) <= now - date < timedelta(seconds=1) else date


def _date(text: str) -> datetime | None:
    try:
        moment = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)
