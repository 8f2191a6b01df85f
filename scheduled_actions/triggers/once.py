"""A trigger that fires one time."""

from datetime import UTC, datetime, tzinfo
from typing import Unpack

from .base import INSTANT, BaseTrigger
from .options import Options, to_moment


class OnceTrigger(BaseTrigger):
    """Fire at `at`. A time that has passed is an overdue slot, so by default it runs at once."""

    kind = "once"
    argument = "at"

    at: datetime

    def __init__(self, at: datetime | str, timezone: tzinfo | str | None = None, **options: Unpack[Options]) -> None:
        super().__init__(timezone, **options)
        vars(self).update(at=to_moment(at, "at"))

    def first_at(self, now: datetime) -> datetime | None:
        now = now.astimezone(UTC)
        if (self.end_at and self.end_at < now) or not self._may_run(self.at, now):
            return None
        return self._next(self.at - INSTANT)

    def _after(self, moment: datetime) -> datetime | None:
        return self.at if moment < self.at else None

    def _last_between(self, after: datetime, until: datetime, keep: int) -> tuple[list[datetime], int]:
        return [self.at], 1

    def _in_words(self) -> str:
        return f"Once, at {self._format(self.at)}"
