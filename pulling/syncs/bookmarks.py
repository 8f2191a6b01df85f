"""The two ways in which a sync asks only for what has changed. A bookmark is stored as text."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from pulling import encryption, json_paths
from pulling.json_paths import Path
from scheduled_actions.durations import Duration, to_seconds


@dataclass(frozen=True)
class Since:
    """Asks for the records that changed after a time. `field` is the model's field that holds it.

    `format` is a pattern for `strftime`, in UTC, where `%s` is epoch seconds; or a function of the datetime.
    """

    field: str
    param: str | None = None
    _: KW_ONLY
    overlap: Duration = 300
    format: str | Callable[[datetime], Any] = "%Y-%m-%dT%H:%M:%SZ"

    def __post_init__(self) -> None:
        to_seconds(self.overlap, "overlap")
        if not (callable(self.format) or (isinstance(self.format, str) and "%" in self.format)):
            raise ValueError(f"format must be a pattern for strftime or a function, not {self.format!r:.60}.")

    def to_send(self, bookmark: str) -> Any:
        """Return a stored bookmark as the provider takes it, or None if there is none that can be used."""
        if (moment := self.read(bookmark)) is None:
            return None
        moment -= timedelta(seconds=to_seconds(self.overlap, "overlap"))
        if callable(self.format):
            return self.format(moment)
        return moment.strftime(self.format.replace("%s", str(int(moment.timestamp()))))

    def moved(self, bookmark: str, newest: float, started: float) -> str:
        """Return the bookmark after a run that started at this time, and saw this newest change."""
        former = self.read(bookmark)
        reached = max(newest, former.timestamp()) if former else newest
        return datetime.fromtimestamp(max(min(reached, started), 0), UTC).isoformat()

    @staticmethod
    def read(bookmark: str) -> datetime | None:
        try:
            return datetime.fromisoformat(bookmark)
        except ValueError:
            return None


@dataclass(frozen=True)
class Token:
    """Sends back the opaque bookmark that the provider gave at `path`. With no `param`, it is the URL to begin at."""

    path: Path
    param: str | None = None

    def __post_init__(self) -> None:
        json_paths.check(self.path, "path")

    def to_send(self, bookmark: str) -> str | None:
        try:
            return encryption.decrypt(bookmark).decode() if bookmark else None
        except encryption.Unreadable:
            return None

    @staticmethod
    def stored(token: object) -> str:
        """A token is encrypted, since it may echo the credentials."""
        return encryption.encrypt(str(token).encode())
