"""What all triggers share: bounds, the stored form, and the rule for slots that are overdue."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any, ClassVar, NamedTuple, Self
from zoneinfo import ZoneInfo

from django.utils.timezone import get_default_timezone

from ..durations import Duration, in_words, to_seconds
from .options import EARLIEST, LATEST, to_count, to_moment, to_zone

MOST_CATCH_UP = 10_000
MOST_TIMES = 10**15
ON_TIME = 60.0  # The newest due slot is late, and not yet missed, for this many seconds.
INSTANT = timedelta(microseconds=1)


class Due(NamedTuple):
    """The slots to run (oldest first), how many were passed over, and the next slot. Times are UTC."""

    slots: list[datetime]
    missed: int
    next_at: datetime | None


class BaseTrigger(ABC):
    """A series of moments, called slots. All arithmetic is in UTC, where no hour repeats."""

    kind: ClassVar[str]
    argument: ClassVar[str]  # The attribute that holds the constructor's first argument.

    timezone: str | None
    start_at: datetime | None
    end_at: datetime | None
    times: int | None
    catch_up: int
    grace: float | None
    _zone: ZoneInfo | None

    def __init__(
        self,
        timezone: tzinfo | str | None = None,
        *,
        start_at: datetime | str | None = None,
        end_at: datetime | str | None = None,
        times: int | None = None,
        catch_up: int = 1,
        grace: Duration | None = None,
    ) -> None:
        zone = None if timezone is None else to_zone(timezone)
        vars(self).update(
            _zone=zone,
            timezone=zone and zone.key,
            start_at=None if start_at is None else to_moment(start_at, "start_at"),
            end_at=None if end_at is None else to_moment(end_at, "end_at"),
            times=None if times is None else to_count(times, "times", 1, MOST_TIMES),
            catch_up=to_count(catch_up, "catch_up", 0, MOST_CATCH_UP),
            grace=None if grace is None else to_seconds(grace, "grace", allow_zero=False),
        )
        if self.start_at and self.end_at and self.end_at < self.start_at:
            raise ValueError("end_at: must not be before start_at")

    @property
    def zone(self) -> tzinfo:
        return self._zone or get_default_timezone()

    def bind(self, anchor: datetime, seed: str) -> Self:
        """Tie the trigger to one schedule: `anchor` gives an interval its phase, and `seed` gives `H` its values."""
        return self

    def next_after(self, moment: datetime) -> datetime | None:
        """Find the first slot strictly after `moment`, in the trigger's zone. `times` plays no part in it."""
        if moment.utcoffset() is None:
            raise ValueError(f"moment: {moment.isoformat()} needs a time zone or an offset")
        slot = self._next(min(max(moment, EARLIEST - INSTANT), LATEST).astimezone(UTC))
        return slot and slot.astimezone(self.zone)

    def upcoming(self, after: datetime, count: int) -> list[datetime]:
        """List the next `count` slots, in the trigger's zone, and no more than `times` of them."""
        slots: list[datetime] = []
        while len(slots) < min(count, self.times or count) and (slot := self.next_after(after)):
            slots.append(after := slot)
        return slots

    def between(self, start: datetime, end: datetime) -> Iterator[datetime]:
        """Yield the slots from `start` to `end`, inclusive, in UTC. `times` plays no part in it."""
        moment = start.astimezone(UTC) - INSTANT
        while (slot := self._next(moment)) and slot <= end:
            yield (moment := slot)

    def first_at(self, now: datetime) -> datetime | None:
        """Find the first slot of a schedule stored at `now`, in UTC. None means that it never fires."""
        return self._next(now.astimezone(UTC) - INSTANT)

    def due(self, next_at: datetime, now: datetime, fired: int) -> Due:
        """Decide what to run at `now`, given the stored next slot and the number of firings so far."""
        next_at, now = next_at.astimezone(UTC), now.astimezone(UTC)
        end = self.end_at or LATEST
        if next_at > end or (self.times and fired >= self.times):
            return Due([], 0, None)
        if self.start_at and next_at < self.start_at:
            first = self._next(next_at)
            return self.due(first, now, fired) if first else Due([], 0, None)
        if next_at > now:
            return Due([], 0, next_at)

        slots, count, following = [next_at], 1, self._next(next_at)
        if following and following <= now:
            keep = self.catch_up or 1
            later, more = self._last_between(next_at, min(now, end), keep)
            slots, count, following = (slots + later)[-keep:], count + more, self._next(now)
        if self.grace or not self.catch_up:
            slots = [slot for slot in slots if self._may_run(slot, now)]
        missed = count - len(slots)
        if self.times and fired + len(slots) >= self.times:
            return Due(slots[: self.times - fired], missed, None)
        return Due(slots, missed, following)

    def describe(self) -> str:
        """Say in English when the trigger fires."""
        parts = [f"{self._in_words()} ({self.zone})"]
        if self.start_at:
            parts.append(f"from {self._format(self.start_at)}")
        if self.end_at:
            parts.append(f"until {self._format(self.end_at)}")
        if self.times:
            parts.append("once" if self.times == 1 else f"{self.times} times in all")
        if self.catch_up != 1:
            parts.append(f"catching up on {self.catch_up or 'no'} missed slots")
        if self.grace:
            parts.append(f"at most {in_words(self.grace)} late")
        return ", ".join(parts)

    def to_json(self) -> dict[str, Any]:
        """Give the stored form, which leaves out defaults and whatever `bind` added."""
        given = {"kind": self.kind}
        for name in (self.argument, "timezone", "start_at", "end_at", "times", "catch_up", "grace"):
            value = getattr(self, name)
            if value != (1 if name == "catch_up" else None):
                given[name] = value.isoformat() if isinstance(value, datetime) else value
        return given

    def __eq__(self, other: object) -> bool:
        return self.to_json() == other.to_json() if isinstance(other, BaseTrigger) else NotImplemented

    def __hash__(self) -> int:
        return hash(tuple(self.to_json().items()))

    def __repr__(self) -> str:
        _, (_, first), *options = self.to_json().items()
        arguments = [repr(first), *(f"{name}={value!r}" for name, value in options)]
        return f"{type(self).__name__}({', '.join(arguments)})"

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"cannot set {name}: a trigger is immutable")

    def __delattr__(self, name: str) -> None:
        raise AttributeError(f"cannot delete {name}: a trigger is immutable")

    @abstractmethod
    def _after(self, moment: datetime) -> datetime | None:
        """Find the first slot strictly after `moment`, whatever the bounds."""

    @abstractmethod
    def _last_between(self, after: datetime, until: datetime, keep: int) -> tuple[list[datetime], int]:
        """Give the last `keep` slots in (after, until], and the number of them all. There is at least one."""

    @abstractmethod
    def _in_words(self) -> str: ...

    def _next(self, moment: datetime) -> datetime | None:
        if self.start_at and moment < self.start_at:
            moment = self.start_at - INSTANT
        slot = self._after(moment)
        return slot if slot and slot <= (self.end_at or LATEST) else None

    def _may_run(self, slot: datetime, now: datetime) -> bool:
        lateness = (now - slot).total_seconds()
        return (self.grace is None or lateness <= self.grace) and (self.catch_up > 0 or lateness <= ON_TIME)

    def _with(self, **state: object) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self), **state)
        return twin

    def _format(self, moment: datetime) -> str:
        return f"{moment.astimezone(self.zone):%Y-%m-%d %H:%M:%S}"
