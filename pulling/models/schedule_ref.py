"""How a job says which schedule it belongs to, and in what way."""

from collections.abc import Iterable
from functools import reduce
from operator import or_
from typing import NamedTuple, Self

from django.db.models import Q

from scheduled_actions.engine import Ref, storable

KIND = "schedule"
PAGE, REPEAT = "page", "repeat"


class ScheduleRef(NamedTuple):
    """What `Job.ref` holds for a schedule's jobs.

    A tick's own jobs have `schedule:7`, or `schedule:7.2` in the schedule's generation 2. A *chain* is one of a tick's
    requests with all the follow-ups that descend from it. Those have `schedule:7/page/<chain>`, or `repeat` in place
    of `page` if they were slowed for going round in a loop.
    """

    schedule: str
    role: str = ""
    chain: str = ""

    def __str__(self) -> str:
        return "/".join(self) if self.role else self.schedule

    @classmethod
    def of_row(cls, pk: int, generation: int) -> Self:
        return cls(str(Ref(KIND, pk)) + (f".{generation}" if generation else ""))

    @classmethod
    def parse(cls, stored: str | None) -> Self | None:
        """Return None for a job that belongs to no schedule."""
        return cls(*stored.split("/")) if stored and Ref.kind_of(stored) == KIND else None


def chain_of(payload: str) -> str:
    """Name the chain that begins with this request."""
    return str(storable.digest(payload.encode()))


def follow_ups_of(schedules: Iterable[str]) -> Q:
    """Match the follow-ups of these schedules, by ranges of the index on `ref`. The character after "/" is "0"."""
    return reduce(or_, [Q(ref__gt=f"{ref}/", ref__lt=f"{ref}0") for ref in schedules], Q(pk__in=[]))
