"""One pass of matching: delivers some messages of the inbox, in order, to the paused units that they concern."""

import logging
from collections import Counter

from logging_json import Logger
from logging_json.context import job_context
from scheduled_actions.engine import Job
from workflows.events import TIMEOUT, Stored
from workflows.inbox import YIELDING, Message
from workflows.matching import backlog
from workflows.matching.addressees import Addressees
from workflows.matching.event_ids import SeenIds
from workflows.matching.paused_unit import PausedUnit
from workflows.matching.resumer import Resumer
from workflows.running import signalling
from workflows.running.changes import FIRST_FEW

log = Logger("workflows")


class Delivery:
    """Make and run it in the transaction that holds the matching lock."""

    def __init__(self, messages: list[Message], resumer: Resumer) -> None:
        self.messages, self.resumer = messages, resumer
        self.addressees = Addressees(messages)
        self.seen_ids = SeenIds(message.event for message in messages if message.event)

    def run(self) -> int:
        """Return how many messages were left in the inbox untouched, to be tried again by the next pass."""
        if not self.addressees.have_state:  # Their steps cannot be run from what was read here.
            self.resumer.claims_left = 0
        backlog.offer(self.addressees, self.resumer)
        deferred = 0
        for message in self.messages:
            if self.addressees.must_wait(message):
                deferred += 1
                self.addressees.block(message.channel)
            elif self._deliver(message):
                self.resumer.changes.writes.delete(Job, "id", message.id)
            else:
                message.after = self.addressees.ids_of(message)[-1]
                message.save()
                self.addressees.block(message.channel)
        self._post_unsettled_ends()
        self.resumer.finish()
        return deferred

    def _deliver(self, message: Message) -> bool:
        """Return False if the message has another page of units to go to."""
        last_page = self.addressees.is_last_page(message)
        if message.channel is None:
            self._deliver_to_unit(message)
        elif event := message.event:
            if not self._counts(message, event):
                return True
            if message.only is None:
                self._deliver_triggered(message, event, last_page)
            else:
                self._deliver_informed(message, event, message.only, last_page)
        return last_page

    def _deliver_to_unit(self, message: Message) -> None:
        """Resume a unit by an end or by its deadline, unless it has been resumed and has paused anew meanwhile."""
        for paused in self.addressees.of(message):
            if paused.end and paused.unit.version in (message.ended, message.overdue):
                self._resume([paused], paused.end, message)
            elif paused.unit.version == message.overdue:
                self._resume([paused], {"type": TIMEOUT, "key": None, "at": paused.deadline}, message)

    def _counts(self, message: Message, event: Stored) -> bool:
        """Say whether to deliver the event. If this is its first page, record its id and send `event_sent`."""
        if message.after:
            # A triggered event gets past its first page only if it counted. But `inform` posts all pages at once,
            # as separate messages, and the first may have turned out to be a repeat.
            return message.only is None or self.seen_ids.counted(event)
        changes = self.resumer.changes
        if not self.seen_ids.add(event, changes.writes):
            with job_context(event["context"]):
                log.event("event.repeated", "Ignored a %s event: its id %s has counted", event["type"], event["id"])
            return False
        changes.signals += signalling.for_event("event_sent", event)
        return True

    def _deliver_triggered(self, message: Message, event: Stored, last_page: bool) -> None:
        """Resume every unit that takes the event. If none on any page does, queue it."""
        takers = [paused for paused in self.addressees.of(message) if paused.takes(event)]
        if last_page and not message.taken and len(takers) <= 1:
            # The number is its place among queued events. A sole taker keeps it too: if that unit is cancelled before
            # its step has run, the event is queued after all.
            event = event | {"number": message.id}
            if not takers:
                self.resumer.queue(event)
                _log_untaken("queued", event)
                if message.after:  # A unit with an id on an earlier page may have paused since that page was read.
                    self.resumer.changes.post({"channel": message.channel})
        self._resume(takers, event, message)

    def _deliver_informed(self, message: Message, event: Stored, versions: dict[str, int], last_page: bool) -> None:
        """Resume the units that are still in the pause that they were in when the event was sent."""
        takers = [
            paused
            for paused in self.addressees.of(message)
            if paused.takes(event) and versions.get(str(paused.unit.pk)) == paused.unit.version
        ]
        if last_page and not (takers or message.taken or message.after):
            _log_untaken("dropped", event)
        self._resume(takers, event, message)

    def _post_unsettled_ends(self) -> None:
        """Post a message for each unit that is still paused although work that it awaits has ended.

        Such a unit waits for events too, and one that was sent before the end may be further back in the inbox. The
        new message goes behind all of those, and resumes the unit by the end if none of them has.
        """
        in_hand = {(message.unit, message.ended) for message in self.messages}
        posted_for: Counter[str] = Counter()  # By the job ref of the work that ended.
        for pk, paused in self.addressees.paused.items():
            if paused.end and (pk, paused.unit.version) not in in_hand:
                place = posted_for[paused.end["key"]]
                payload = {"unit": pk, "ended": paused.unit.version, "taken": place}
                self.resumer.changes.post(payload, priority=YIELDING if place >= FIRST_FEW else 0)
                posted_for[paused.end["key"]] += 1

    def _resume(self, units: list[PausedUnit], event: Stored, message: Message) -> None:
        for paused in units:
            self.resumer.resume(self.addressees.paused.pop(paused.unit.pk), event, message.taken)
            message.taken += 1


def _log_untaken(fate: str, event: Stored) -> None:
    if log.is_enabled_for(logging.DEBUG):
        with job_context(event["context"]):
            text = "No unit waits for %s with key %r, so it is %s"
            log.event(f"event.{fate}", text, event["type"], event["key"], fate, level=logging.DEBUG)
