"""A trigger that fires at a fixed pace."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Self, Unpack

from ..durations import Duration, in_words, to_seconds
from .base import BaseTrigger, Due
from .options import Options, to_moment

SHORTEST = 0.001
_REPEAT = re.compile(r"R([0-9]{0,15})")


class IntervalTrigger(BaseTrigger):
    """Fire every so much elapsed time, counted from `start_at` or else from when the schedule was made."""

    kind = "interval"
    argument = "every"

    every: float
    _step: timedelta
    _origin: datetime | None

    def __init__(self, every: Duration, timezone: tzinfo | str | None = None, **options: Unpack[Options]) -> None:
        if isinstance(every, str):
            every = _take_prefixes(every, options)
        super().__init__(timezone, **options)
        seconds = to_seconds(every, "every", allow_zero=False)
        if seconds < SHORTEST:
            raise ValueError(f"every: must be at least {in_words(SHORTEST)}")
        step = timedelta(seconds=seconds)
        vars(self).update(every=step.total_seconds(), _step=step, _origin=self.start_at)

    def bind(self, anchor: datetime, seed: str) -> Self:
        return self if self.start_at else self._with(_origin=anchor.astimezone(UTC))

    def between(self, start: datetime, end: datetime) -> Iterator[datetime]:
        """Without a `start_at`, the slots reach back on the same phase to before the schedule was made."""
        first = start + ((self._origin or start) - start) % self._step
        return BaseTrigger.between(self.bind(first, ""), start, end)

    def first_at(self, now: datetime) -> datetime | None:
        if self.start_at:
            return super().first_at(now)
        now = now.astimezone(UTC)
        first = self._origin or now
        return None if self.end_at and self.end_at < max(first, now) else first

    def due(self, next_at: datetime, now: datetime, fired: int) -> Due:
        return BaseTrigger.due(self if self._origin else self.bind(next_at, ""), next_at, now, fired)

    def _after(self, moment: datetime) -> datetime:
        origin = self._origin or moment
        return origin if moment < origin else moment + (self._step - (moment - origin) % self._step)

    def _last_between(self, after: datetime, until: datetime, keep: int) -> tuple[list[datetime], int]:
        first = self._after(after)
        count = (until - first) // self._step + 1
        return [first + index * self._step for index in range(count)[-keep:]], count

    def _in_words(self) -> str:
        return f"Every {in_words(self.every)}"


def _take_prefixes(text: str, options: Options) -> str:
    """Move the count and the start of "R5/2027-01-01T00:00:00Z/PT1H" into `options`, and return the duration."""
    *prefixes, duration = (part.strip() for part in text.upper().split("/", 2))
    if prefixes and (repeat := _REPEAT.fullmatch(prefixes[0])):
        del prefixes[0]
        if repeat[1]:
            if options.get("times") not in (None, int(repeat[1])):
                raise ValueError(f"times: differs from the {repeat[0]} in every")
            options["times"] = int(repeat[1])
            if not options["times"]:
                raise ValueError("every: R0 would never fire")
    if len(prefixes) > 1:
        raise ValueError("every: expected an ISO 8601 interval such as R5/2027-01-01T00:00:00Z/PT1H")
    if prefixes:
        start, given = to_moment(prefixes[0], "every"), options.get("start_at")
        if given is not None and to_moment(given, "start_at") != start:
            raise ValueError("start_at: differs from the start in every")
        options["start_at"] = start
    return duration
