"""Matches events, ends and deadlines with paused units. One worker does it at a time, in the order of the mail."""

import json
from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from django.db.models import Q

from logging_json import Logger
from logging_json.context import job_context
from scheduled_actions.engine import bulk
from scheduled_actions.engine.models import Job
from workflows.events import ENDED, RESERVED, TIMEOUT, Stored, channel
from workflows.models import EventId, QueuedEvent, WorkUnit
from workflows.running import awaited, notices, reading
from workflows.running.sleeper import Sleeper
from workflows.running.waker import Waker

log = Logger("workflows")
UNITS_AT_ONCE = 2000


@dataclass
class Letter:
    id: int
    channel: int | None = None
    event: Stored | None = None
    only: dict[str, int] | None = None  # Of an informed event: the turn of each unit that was waiting.
    unit: int | None = None
    overdue: int | None = None  # The unit's turn when its deadline passed.
    after: int = 0  # The last unit that it has been offered to, if there are too many for one pass.
    taken: bool = False

    @classmethod
    def read(cls, id: int, payload: str, context: str) -> "Letter":
        letter = cls(id, **json.loads(payload))
        if letter.event:
            letter.event["context"] = context
        return letter


@dataclass
class Matching:
    """One pass over some mail. What it cannot settle now, because a unit is locked, it leaves in place and in order."""

    letters: list[Letter]
    waker: Waker
    left: int = 0
    _stalled: set[int] = field(default_factory=set)  # The channels of the letters that are left.

    def run(self) -> None:
        self._find_units()
        self._offer_what_is_there()
        ids = [letter.event["id"] for letter in self.letters if letter.event and letter.event["id"] is not None]
        self._seen = set(EventId.objects.filter(value__in=ids).values_list("value", flat=True)) if ids else set()
        for letter in self.letters:
            if self._must_wait(letter):
                self.left += 1
                self._stall(letter)
            elif self._deliver(letter):
                self.waker.changes.delete(Job, "id", letter.id)
            else:
                self._turn_page(letter)
        self.waker.finish()

    def _find_units(self) -> None:
        self._pages: dict[int, int] = {}
        for letter in self.letters:
            if letter.channel is not None:
                self._pages.setdefault(letter.channel, letter.after)
        self._page_size = max(UNITS_AT_ONCE // max(len(self._pages), 1), 2)
        self._waiters = reading.waiters(self._pages, self._page_size)
        wanted = {unit for letter in self.letters for unit in self._addressees(letter)}
        self._asleep = {unit.pk: Sleeper(unit, queued) for unit, queued in reading.lock_paused(wanted)}
        self._locked: set[int] = set()
        if rest := wanted - self._asleep.keys():
            paused = WorkUnit.objects.filter(pk__in=rest, status=WorkUnit.Status.PAUSED)
            self._locked = set(paused.values_list("pk", flat=True))

    def _addressees(self, letter: Letter) -> Any:
        return [letter.unit] if letter.channel is None else self._waiters[letter.channel]

    def _offer_what_is_there(self) -> None:
        """Give each unit, longest asleep first, the oldest of what it waits for that came before this mail."""
        sleepers = sorted(self._asleep.values(), key=lambda sleeper: (sleeper.unit.changed_at, sleeper.unit.pk))
        queues = self._queued_for(sleeper for sleeper in sleepers if sleeper.has_queued)
        ends = awaited.ends(branch for sleeper in sleepers for branch in sleeper.unit.branches)
        for sleeper in sleepers if queues or ends else ():
            heads = [queues[address][0] for address in sleeper.branches if queues.get(address)]
            offers = [(row.stored(), row) for row in sorted(heads, key=lambda row: row.number)[:1]]
            found = [*offers, *((ends[key], None) for kind, key in sleeper.branches if kind == ENDED and key in ends)]
            for event, row in sorted(found, key=lambda offer: offer[0]["at"])[:1]:
                if sleeper.takes(event):
                    self._wake(sleeper, event)
                    if row:
                        self.waker.changes.delete(QueuedEvent, "id", queues[row.type, row.key].popleft().pk)

    def _queued_for(self, sleepers: Iterable[Sleeper]) -> dict[tuple[str, Any], deque[QueuedEvent]]:
        demand = Counter(
            channel(*each) for one in sleepers for each in one.branches if not each[0].startswith(RESERVED)
        )
        fresh = QueuedEvent.objects.filter(Q(expires_at=None) | Q(expires_at__gt=self.waker.changes.now))
        queues: dict[tuple[str, Any], deque[QueuedEvent]] = defaultdict(deque)
        for number, count in demand.items():
            for row in fresh.filter(channel=number).order_by("number").locked()[:count]:
                queues[row.type, row.key].append(row)
        return queues

    def _must_wait(self, letter: Letter) -> bool:
        if letter.channel is not None and (
            letter.channel in self._stalled or letter.after != self._pages[letter.channel]
        ):
            return True
        units = self._addressees(letter)
        if not self._locked.isdisjoint(units):
            return True
        # An earlier event that was left may be meant for one of these units.
        return bool(self._stalled) and any(
            not self._stalled.isdisjoint(each.channels) for each in self._sleepers(letter)
        )

    def _stall(self, letter: Letter) -> None:
        if letter.channel is not None:
            self._stalled.add(letter.channel)

    def _sleepers(self, letter: Letter) -> list[Sleeper]:
        return [self._asleep[unit] for unit in self._addressees(letter) if unit in self._asleep]

    def _deliver(self, letter: Letter) -> bool:
        """Return False if more units wait for it than this pass has read."""
        last_page = letter.channel is None or len(self._waiters[letter.channel]) < self._page_size
        if letter.overdue is not None:
            for sleeper in self._sleepers(letter):
                if sleeper.unit.turn == letter.overdue:
                    self._wake(sleeper, {"type": TIMEOUT, "key": None, "at": sleeper.deadline})
        elif event := letter.event:
            if not letter.after and not self._counts(event):
                return True
            self._hand_out(letter, event, last_page)
        return last_page

    def _counts(self, event: Stored) -> bool:
        changes = self.waker.changes
        if event["id"] in self._seen:
            with job_context(event["context"]):
                log.event("event.repeated", "Ignored a %s event: its id %s has counted", event["type"], event["id"])
            return False
        if event["id"] is not None:
            self._seen.add(event["id"])
            changes.insert(EventId, {"value": event["id"], "seen_at": changes.now})
        changes.notices += notices.of_event("event_sent", event)
        return True

    def _hand_out(self, letter: Letter, event: Stored, last_page: bool) -> None:
        takers = [sleeper for sleeper in self._sleepers(letter) if sleeper.takes(event)]
        if letter.only is not None:
            takers = [each for each in takers if letter.only.get(str(each.unit.pk)) == each.unit.turn]
        elif last_page and not letter.taken and len(takers) < 2:
            event = event | {"number": letter.id}  # It has a place in the queue, should it be given back.
            if not takers:
                self.waker.queue(event)
        for sleeper in takers:
            self._wake(sleeper, event)
        letter.taken = letter.taken or bool(takers)

    def _turn_page(self, letter: Letter) -> None:
        letter.after = self._addressees(letter)[-1]
        facts = {name: value for name, value in vars(letter).items() if name != "id"}
        Job.objects.filter(pk=letter.id).update(payload=bulk.dumps(facts))
        self._stall(letter)

    def _wake(self, sleeper: Sleeper, event: Stored) -> None:
        del self._asleep[sleeper.unit.pk]
        self.waker.wake(sleeper.unit, sleeper.branches[event["type"], event["key"]], event)
