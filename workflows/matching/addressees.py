"""Finds and locks the paused units that some messages are addressed to."""

from collections.abc import Collection, Sequence

from workflows import inbox
from workflows.inbox import Message
from workflows.matching.paused_unit import PausedUnit
from workflows.models import WorkUnit
from workflows.store import store

STATES_AT_ONCE = 250  # More units than this are read without their `state`, which may be large.


class Addressees:
    """The units of one pass of matching. Making it locks them, until the transaction ends.

    Any number of units may wait on a channel, so only one page of them is read, in the order of their ids. The page
    begins where the channel's oldest message has got to.

    A message that cannot be delivered in full stays in the inbox. Its channel is then blocked for the rest of the
    pass, so that no later message overtakes it.
    """

    def __init__(self, messages: Sequence[Message]) -> None:
        self._page_starts: dict[int, int] = {}  # By channel: the page has the units whose ids are above this.
        for message in messages:
            if message.channel is not None:
                self._page_starts.setdefault(message.channel, message.after)
        self._page_size = max(inbox.UNITS_AT_ONCE // max(len(self._page_starts), 1), 2)
        self._pages = store.waiters(self._page_starts, self._page_size)

        wanted = {pk for message in messages for pk in self.ids_of(message)}
        self.have_state = len(wanted) <= STATES_AT_ONCE
        # The units that this pass has locked and has not yet resumed, by id.
        self.paused = {unit.pk: PausedUnit(unit, queued) for unit, queued in store.lock_paused(wanted, self.have_state)}
        # The paused units that this pass must leave alone. To begin with, those that another transaction has locked.
        self._unavailable: set[int] = set()
        if rest := wanted - self.paused.keys():
            still_paused = WorkUnit.objects.filter(pk__in=rest, status=WorkUnit.Status.PAUSED)
            self._unavailable = set(still_paused.values_list("pk", flat=True))
        self._blocked: set[int] = set()

    def ids_of(self, message: Message) -> Sequence[int]:
        """Return the id of a message's unit, or the ids on its channel's page."""
        if message.channel is not None:
            return self._pages[message.channel]
        assert message.unit is not None
        return [message.unit]

    def of(self, message: Message) -> list[PausedUnit]:
        return [self.paused[pk] for pk in self.ids_of(message) if pk in self.paused]

    def is_last_page(self, message: Message) -> bool:
        """Say whether the message has no addressee beyond those that this pass has read."""
        ids = self.ids_of(message)
        if message.channel is None or len(ids) < self._page_size:
            return True
        return message.only is not None and ids[-1] >= max(map(int, message.only), default=0)

    def must_wait(self, message: Message) -> bool:
        """Say whether delivering this message now could miss a unit, or overtake an earlier event."""
        if message.channel is not None:
            wants_another_page = message.after != self._page_starts[message.channel]
            if wants_another_page or message.channel in self._blocked:
                return True
        if not self._unavailable.isdisjoint(self.ids_of(message)):
            return True
        if message.channel is None and message.overdue is None and message.ended is None:
            return False  # It only asks for a look at what is queued or has ended, which comes before any message.
        # One of its units may also wait on a blocked channel, whose earlier event has the first right to it.
        return bool(self._blocked) and any(unit.waits_on_any(self._blocked) for unit in self.of(message))

    def block(self, channel: int | None) -> None:
        """Make the rest of this pass's messages for a channel wait. A message for one unit has no channel to block."""
        if channel is not None:
            self._blocked.add(channel)

    def set_aside(self, channels: Collection[int]) -> None:
        """Block these channels, and leave every unit that waits on one of them to a later pass."""
        self._blocked.update(channels)
        for pk in [pk for pk, unit in self.paused.items() if unit.waits_on_any(self._blocked)]:
            del self.paused[pk]
            self._unavailable.add(pk)
