"""Stand-ins for django-q2's task queue and result queue."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from django.db import Error
from django_q.signals import post_execute

from logging_json import Logger
from scheduled_actions.engine.cluster import child
from scheduled_actions.engine.cluster.django_q.shift_task import LANE
from scheduled_actions.engine.cluster.django_q.worker_timer import RECYCLED, WorkerTimer
from scheduled_actions.engine.cluster.process_queue import ProcessQueue
from scheduled_actions.engine.cluster.shared_state import SITE, SharedState, WorkerState
from scheduled_actions.engine.jobs import claiming

log = Logger(__name__)
STOP = "STOP"  # django-q2's workers and monitor exit when they read this.
TOKEN = "paceline_token"  # The key under which a task carries the token that its worker was assigned.


class WorkerQueue(ProcessQueue):
    """One worker's task queue. Asking it for a task is what makes the worker free."""

    def __init__(self, shared: SharedState, worker: WorkerState) -> None:
        super().__init__()
        self.shared, self.worker, self.timer = shared, worker, WorkerTimer()

    def get(self) -> Any:
        if child.current().needs_replacing:
            self.timer.value = RECYCLED
            return STOP
        if not self.worker.dead:  # Else the token is a dead worker's, and the dispatcher finds its jobs by it.
            self.worker.shift = 0
        self.worker.ready = True
        self.shared.dispatcher_wakeup.send()
        while (task := super().get()) != STOP and not self._is_assigned(task):
            pass
        self.worker.ready, self.worker.begun = False, True
        return task

    def _is_assigned(self, task: dict[str, Any]) -> bool:
        """Say whether a task is for this process. Nobody would supervise one that was sent to the dead one before."""
        return not self.worker.dead and task.pop(TOKEN) == self.worker.shift


class TaskRouter:
    """The pusher's task queue. It holds nothing: the dispatcher takes a task only for a worker that is free."""

    def __init__(self, shared: SharedState, unlock: Callable[[int], None]) -> None:
        self.queues = [WorkerQueue(shared, worker) for worker in shared.workers]
        self._unlock = unlock

    def put(self, task: dict[str, Any]) -> None:
        if not (free := [queue for queue in self.queues if queue.worker.free]):
            # The free worker has just died. Its place is freed by the dispatcher's next pass, which runs on this
            # very thread, so waiting here would be for ever.
            if task["ack_id"]:
                with suppress(Error):  # Then django-q2 delivers it again after `retry`.
                    self._unlock(task["ack_id"])
            return
        lane = task.get(LANE, SITE)
        # A worker that served this lane last has its code loaded and its connections open.
        queue = min(free, key=lambda queue: queue.worker.lane != lane)
        token = claiming.new_token()
        queue.worker.assign(lane, token, task["ack_id"] or 0)
        queue.put(task | {TOKEN: token})

    def qsize(self) -> int:
        return 0

    def empty(self) -> bool:
        """Say whether no worker is busy. django-q2's monitors show the cluster as idle then."""
        return not any(queue.worker.shift and queue.worker.busy_since for queue in self.queues)


class ResultQueue(ProcessQueue):
    """The monitor's queue. A shift has no result to save, so it goes there only for `post_execute` to be sent."""

    def put(self, message: Any) -> None:
        if message == STOP or LANE not in message or post_execute.has_listeners():
            try:
                super().put(message)
            except Exception:
                log.exception("The result of the task %s cannot be sent to the monitor", message["name"])

    def qsize(self) -> int:
        return 0

    def empty(self) -> bool:
        return True
