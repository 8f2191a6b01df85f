"""Matches events, ends and deadlines with paused units. One worker does it at a time, in the order of the mail."""

import json
import logging
from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from django.db.models import Q

from logging_json import Logger
from logging_json.context import job_context
from scheduled_actions.engine import bulk, clock
from scheduled_actions.engine.models import Job
from workflows.events import RESERVED, TIMEOUT, Stored, channel
from workflows.models import EventId, QueuedEvent, WorkUnit
from workflows.running import awaited, notices, reading
from workflows.running.sleeper import Sleeper
from workflows.running.waker import Waker

log = Logger("workflows")
UNITS_AT_ONCE = 2000
STATES_AT_ONCE = 250  # More units than this are read without their state, and so are not claimed here.


@dataclass
class Letter:
    id: int
    channel: int | None = None
    event: Stored | None = None
    only: dict[str, int] | None = None  # Of an informed event: the turn of each unit that was waiting.
    unit: int | None = None
    overdue: int | None = None  # The unit's turn when its deadline passed.
    ended: int | None = None  # The unit's turn when an end was seen: all that was sent earlier is ahead of this.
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
        self._seen = dict(EventId.objects.filter(value__in=ids).values_list("value", "seen_at")) if ids else {}
        for letter in self.letters:
            if self._must_wait(letter):
                self.left += 1
                self._stall(letter)
            elif self._deliver(letter):
                self.waker.changes.delete(Job, "id", letter.id)
            else:
                self._turn_page(letter)
        for pk, sleeper in self._asleep.items():
            if sleeper.end and not any(
                letter.unit == pk and letter.ended == sleeper.unit.turn for letter in self.letters
            ):
                self.waker.changes.post({"unit": pk, "ended": sleeper.unit.turn})
        self.waker.finish()

    def _find_units(self) -> None:
        self._pages: dict[int, int] = {}
        for letter in self.letters:
            if letter.channel is not None:
                self._pages.setdefault(letter.channel, letter.after)
        self._page_size = max(UNITS_AT_ONCE // max(len(self._pages), 1), 2)
        self._waiters = reading.waiters(self._pages, self._page_size)
        wanted = {unit for letter in self.letters for unit in self._addressees(letter)}
        if not (with_state := len(wanted) <= STATES_AT_ONCE):
            self.waker.room = 0
        self._asleep = {unit.pk: Sleeper(unit, queued) for unit, queued in reading.lock_paused(wanted, with_state)}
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
        if self._stalled:
            held = {each.unit.pk for each in sleepers if not self._stalled.isdisjoint(each.channels)}
            self._locked |= held
            self._asleep = {pk: each for pk, each in self._asleep.items() if pk not in held}
            sleepers = [each for each in sleepers if each.unit.pk not in held]
        ends = awaited.ends(branch for sleeper in sleepers for branch in sleeper.unit.branches)
        for sleeper in sleepers if queues or ends else ():
            sleeper.note_first_of(ends)
            heads = [queues[address][0] for address in sleeper.branches if queues.get(address)]
            if heads and sleeper.takes(event := (row := min(heads, key=lambda row: row.number)).stored()):
                self._wake(sleeper, event)
                self.waker.changes.delete(QueuedEvent, "id", queues[row.type, row.key].popleft().pk)
            elif sleeper.end and not sleeper.wants_events:  # Or else an earlier event may still be in the mail.
                self._wake(sleeper, sleeper.end)

    def _queued_for(self, sleepers: Iterable[Sleeper]) -> dict[tuple[str, Any], deque[QueuedEvent]]:
        demand = Counter(
            channel(*each) for one in sleepers for each in one.branches if not each[0].startswith(RESERVED)
        )
        fresh = QueuedEvent.objects.filter(Q(expires_at=None) | Q(expires_at__gt=self.waker.changes.now))
        queues: dict[tuple[str, Any], deque[QueuedEvent]] = defaultdict(deque)
        for number, count in demand.items():
            ids = list(fresh.filter(channel=number).order_by("number").values_list("pk", flat=True)[:count])
            rows = QueuedEvent.objects.filter(pk__in=ids).locked(skip=True)
            if len(rows) < len(ids):  # Waiting for a caller's open `discard` would hold up all matching.
                self._stalled.add(number)
            for row in sorted(rows, key=lambda row: row.number):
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
        units = self._addressees(letter)
        last_page = letter.channel is None or len(units) < self._page_size
        if letter.only is not None and not last_page:
            last_page = units[-1] >= max(map(int, letter.only), default=0)
        if letter.channel is None:
            for sleeper in self._sleepers(letter):
                if sleeper.end and sleeper.unit.turn in (letter.ended, letter.overdue):
                    self._wake(sleeper, sleeper.end)
                elif sleeper.unit.turn == letter.overdue:
                    self._wake(sleeper, {"type": TIMEOUT, "key": None, "at": sleeper.deadline})
        elif event := letter.event:
            if not (self._has_counted(letter, event) if letter.after else self._counts(event)):
                return True
            self._hand_out(letter, event, last_page)
        return last_page

    def _has_counted(self, letter: Letter, event: Stored) -> bool:
        """A later letter of one `inform` shares the fate of the first, which may have been a repeat."""
        return letter.only is None or event["id"] is None or self._seen.get(event["id"]) == clock.at(event["at"])

    def _counts(self, event: Stored) -> bool:
        changes = self.waker.changes
        if event["id"] in self._seen:
            with job_context(event["context"]):
                log.event("event.repeated", "Ignored a %s event: its id %s has counted", event["type"], event["id"])
            return False
        if event["id"] is not None:
            self._seen[event["id"]] = sent_at = clock.at(event["at"])
            changes.insert(EventId, {"value": event["id"], "seen_at": sent_at})
        changes.notices += notices.of_event("event_sent", event)
        return True

    def _hand_out(self, letter: Letter, event: Stored, last_page: bool) -> None:
        takers = [sleeper for sleeper in self._sleepers(letter) if sleeper.takes(event)]
        if letter.only is not None:
            takers = [each for each in takers if letter.only.get(str(each.unit.pk)) == each.unit.turn]
            if last_page and not (takers or letter.taken or letter.after):
                _log_untaken("dropped", event)
        elif last_page and not letter.taken and len(takers) < 2:
            event = event | {"number": letter.id}  # It has a place in the queue, should it be given back.
            if not takers:
                self.waker.queue(event)
                _log_untaken("queued", event)
                if letter.after:  # A unit on a page that was turned may have paused since.
                    self.waker.changes.post({"channel": letter.channel})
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


def _log_untaken(fate: str, event: Stored) -> None:
    if log.is_enabled_for(logging.DEBUG):
        with job_context(event["context"]):
            text = "No unit waits for %s with key %r, so it is %s"
            log.event(f"event.{fate}", text, event["type"], event["key"], fate, level=logging.DEBUG)
