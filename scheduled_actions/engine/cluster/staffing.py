"""Decides which lane gets a free worker, and which shift must give way."""

import time
from collections import Counter
from collections.abc import Iterable, Mapping

from scheduled_actions.conf import conf
from scheduled_actions.engine import lanes
from scheduled_actions.engine.cluster.board import Board, Slot
from scheduled_actions.engine.lanes import Lane

TURN = 0.2  # The seconds that a busy shift keeps its worker while another lane has none.


class Staffing:
    """Each lane may always use its reserve. All else, the site's own tasks too, shares the workers that are left."""

    def __init__(self, board: Board) -> None:
        self.board = board
        self._served: dict[str, float] = {}

    def plan(self, wanting: Iterable[str], expected: Mapping[str, int]) -> list[str]:
        """Wake or dismiss shifts for the lanes that have work, and return those to start a shift for.

        A lane whose work is only `expected` gets that many shifts early, if workers are to be had for the asking.
        """
        now = time.monotonic()
        busy = [slot for slot in self.board.slots if slot.shift and not slot.dead]
        free = sum(slot.free for slot in self.board.slots)
        counts = Counter(slot.lane for slot in busy)
        self._relieve(busy, counts, free, now)
        starting = []
        for name in sorted(wanting, key=lambda name: self._served.get(name, 0)):
            lane = lanes.named(name)
            own = [slot for slot in busy if slot.lane == name and not slot.leave]
            if not self._needs_another(lane, own, now):
                continue
            entitled = len(own) < lane.reserved or lane.borrows or self._shared_room(counts) > 0
            if entitled and free:
                starting.append(name)
                self._served[name] = now
                counts[name] += 1
                free -= 1
            else:
                others = [slot for slot in busy if slot.lane != name and self._can_spare(slot, busy, entitled)]
                self._make_room(others, starving=not own, now=now)
        for name, shifts in expected.items():
            while counts[name] < shifts and free and self._has_room(name, counts):
                starting.append(name)
                counts[name] += 1
                free -= 1
        return starting

    def _needs_another(self, lane: Lane, own: list[Slot], now: float) -> bool:
        resting = [slot for slot in own if not slot.busy_since]
        for slot in resting:
            self.board.poke(slot)
        settled = all(slot.begun and now - slot.busy_since >= lane.patience for slot in own)
        return not resting and settled and len(own) < lane.most_shifts()

    def _has_room(self, name: str, counts: Counter[str]) -> bool:
        return counts[name] < lanes.named(name).reserved or self._shared_room(counts) > 0

    def _shared_room(self, counts: Counter[str]) -> int:
        beyond = (0 if (lane := lanes.named(name)).borrows else n - lane.reserved for name, n in counts.items())
        return len(self.board.slots) - lanes.reserved_workers() - sum(max(n, 0) for n in beyond)

    def _can_spare(self, slot: Slot, busy: list[Slot], any_worker_will_do: bool) -> bool:
        lane = lanes.named(slot.lane)
        if slot.site_task or slot.leave:
            return False
        rank = [other.index for other in busy if other.lane == slot.lane and not other.leave].index(slot.index)
        if rank < lane.reserved:
            return any_worker_will_do and not lane.steady
        return any_worker_will_do or not lane.borrows

    def _make_room(self, candidates: list[Slot], *, starving: bool, now: float) -> None:
        resting = [slot for slot in candidates if not slot.busy_since]
        # Any busy one may be in a job that lasts hours, so all are asked.
        overdue = [slot for slot in candidates if starving and now - slot.since > TURN]
        for slot in resting[:1] or overdue:
            self.board.dismiss(slot)

    def _relieve(self, busy: list[Slot], counts: Counter[str], free: int, now: float) -> None:
        """End shifts that have had their share, so that django-q2 can recycle their workers."""
        can_replace = free and self._shared_room(counts) > 0
        for slot in busy:
            has_had_its_share = now - slot.since > conf().SHIFT and not slot.leave and not slot.site_task
            if has_had_its_share and (can_replace or not lanes.named(slot.lane).steady):
                self.board.dismiss(slot)
