"""Gives paused units what happened before the messages in hand: events that were queued, and work that has ended."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from datetime import datetime

from django.db.models import Q

from workflows.events import channel
from workflows.matching import ends
from workflows.matching.addressees import Addressees
from workflows.matching.paused_unit import Address, PausedUnit
from workflows.matching.resumer import Resumer
from workflows.models import QueuedEvent

Queues = dict[Address, deque[QueuedEvent]]  # Oldest first.


def offer(addressees: Addressees, resumer: Resumer) -> None:
    """Give each unit, longest paused first, the oldest thing that it waits for, if there is one."""
    units = sorted(addressees.paused.values(), key=lambda paused: (paused.unit.changed_at, paused.unit.pk))
    queues, contended = _lock_queued_events([unit for unit in units if unit.has_queued], resumer.changes.now)
    if contended:
        addressees.set_aside(contended)
        units = [paused for paused in units if paused.unit.pk in addressees.paused]
    ended = ends.find(branch for paused in units for branch in paused.unit.branches)
    if not (queues or ended):
        return
    resumed_by: Counter[str] = Counter()  # By the job ref of the work that ended.
    for paused in units:
        paused.note_first_end(ended)
        heads = [queues[address][0] for address in paused.branches if queues.get(address)]
        oldest = min(heads, key=lambda row: row.number, default=None)
        if oldest and paused.takes(event := oldest.stored()):
            resumer.resume(addressees.paused.pop(paused.unit.pk), event)
            resumer.changes.writes.delete(QueuedEvent, "id", queues[oldest.type, oldest.key].popleft().pk)
        elif paused.end and not paused.event_addresses:
            # A unit that waits for events too stays paused for now: one sent before the end may still be in the inbox.
            resumer.resume(addressees.paused.pop(paused.unit.pk), paused.end, resumed_by[paused.end["key"]])
            resumed_by[paused.end["key"]] += 1


def _lock_queued_events(units: Iterable[PausedUnit], now: datetime) -> tuple[Queues, set[int]]:
    """Lock the oldest events of each channel, one for each unit that waits on it.

    Also return the channels where another transaction, such as a caller's `discard()`, has locked one of those.
    """
    demand = Counter(channel(*address) for unit in units for address in unit.event_addresses)
    queues: Queues = defaultdict(deque)
    contended = set()
    unexpired = QueuedEvent.objects.filter(Q(expires_at=None) | Q(expires_at__gt=now))
    for number, count in demand.items():
        ids = list(unexpired.filter(channel=number).order_by("number").values_list("pk", flat=True)[:count])
        rows = QueuedEvent.objects.filter(pk__in=ids).locked(skip=True)
        if len(rows) < len(ids):
            contended.add(number)
        for row in sorted(rows, key=lambda row: row.number):
            queues[row.type, row.key].append(row)
    return queues, contended
