"""Decides which lane gets a free worker, and which shift must end to make room."""

import os
import time
from collections import Counter
from collections.abc import Iterable, Mapping

from scheduled_actions.conf import conf
from scheduled_actions.engine.cluster.shared_state import SharedState, WorkerState
from scheduled_actions.engine.execution import lanes
from scheduled_actions.engine.execution.lanes import Lane

SHORTEST_SHIFT = 0.2  # The seconds that a busy shift keeps its worker while another lane has none.
CORES = os.cpu_count() or 1


class WorkerAllocator:
    """Each lane may always use the workers reserved for it. All else, the site's own tasks too, shares the rest.

    Workers are alike: a reservation is a number of workers, not particular ones.
    """

    def __init__(self, shared: SharedState) -> None:
        self.shared = shared
        self._last_started: dict[str, float] = {}

    def plan(self, wanting: Iterable[str], expected: Mapping[str, int]) -> list[str]:
        """Wake or end shifts for the lanes that have work, and return the lanes to start a shift for.

        A lane whose work is only `expected` gets that many shifts early, if no other shift has to end for it.
        """
        now = time.monotonic()
        assigned = [worker for worker in self.shared.workers if worker.shift and not worker.dead]
        free = sum(worker.free for worker in self.shared.workers)
        counts = Counter(worker.lane for worker in assigned)
        self._end_old_shifts(assigned, counts, free, now)
        starting = []
        for name in sorted(wanting, key=lambda name: self._last_started.get(name, 0)):
            lane = lanes.named(name)
            own = [worker for worker in assigned if worker.lane == name and not worker.ending]
            if self._wake_waiting(own) or not self._needs_another(lane, own, now):
                continue
            entitled = lane.may_have_another(len(own), self._unreserved_left(counts))
            if entitled and free:
                starting.append(name)
                self._last_started[name] = now
                counts[name] += 1
                free -= 1
            else:
                others = [each for each in assigned if each.lane != name and self._may_end(each, assigned, entitled)]
                self._make_room(others, starving=not own, now=now)
        for name, shifts in expected.items():
            while counts[name] < shifts and free and self._has_room(name, counts):
                starting.append(name)
                counts[name] += 1
                free -= 1
        return starting

    def _wake_waiting(self, own: list[WorkerState]) -> bool:
        waiting = [worker for worker in own if not worker.busy_since]
        for worker in waiting:
            self.shared.notify(worker)
        return bool(waiting)

    def _needs_another(self, lane: Lane, own: list[WorkerState], now: float) -> bool:
        # Once every core has a shift of jobs that never wait, further shifts only get in each other's way.
        if len(own) >= CORES and any(now - worker.cpu_bound_at < lane.scale_up_after for worker in own):
            return False
        all_busy = all(worker.begun and now - worker.busy_since >= lane.scale_up_after for worker in own)
        return all_busy and len(own) < lane.most_shifts()

    def _has_room(self, name: str, counts: Counter[str]) -> bool:
        return counts[name] < lanes.named(name).reserved or self._unreserved_left(counts) > 0

    def _unreserved_left(self, counts: Counter[str]) -> int:
        return lanes.unreserved_left(len(self.shared.workers), counts)

    def _may_end(self, worker: WorkerState, assigned: list[WorkerState], any_worker_will_do: bool) -> bool:
        """Say whether ending this worker's shift is allowed, and would help the lane that wants a worker.

        Unless `any_worker_will_do`, that lane is past its reservation and only an unreserved worker helps it.
        """
        lane = lanes.named(worker.lane)
        if worker.site_task or worker.ending:
            return False
        rank = [other.index for other in assigned if other.lane == worker.lane and not other.ending].index(worker.index)
        if rank < lane.reserved:
            return any_worker_will_do and not lane.slow_to_stop
        return any_worker_will_do or rank >= lane.assured_shifts

    def _make_room(self, candidates: list[WorkerState], *, starving: bool, now: float) -> None:
        waiting = [worker for worker in candidates if not worker.busy_since]
        # A shift ends only after its present job, which may take hours. So all the busy ones are asked.
        busy = [worker for worker in candidates if starving and now - worker.since > SHORTEST_SHIFT]
        for worker in waiting[:1] or busy:
            self.shared.ask_to_end_shift(worker)

    def _end_old_shifts(self, assigned: list[WorkerState], counts: Counter[str], free: int, now: float) -> None:
        """End shifts that are older than the `SHIFT` setting: django-q2 can recycle a worker only between tasks."""
        can_replace = free and self._unreserved_left(counts) > 0
        for worker in assigned:
            too_old = now - worker.since > conf().SHIFT and not worker.ending and not worker.site_task
            if too_old and (can_replace or not lanes.named(worker.lane).slow_to_stop):
                self.shared.ask_to_end_shift(worker)
