"""django-q2's sentinel, which starts the cluster's children and replaces those that die."""

import logging
import os
import signal
import threading
import time
import uuid
from collections.abc import Callable
from multiprocessing import connection as pipes
from types import SimpleNamespace
from typing import Any

from django_q import cluster as stock
from django_q.conf import Conf
from django_q.scheduler import scheduler
from django_q.status import Stat
from django_q.worker import worker as stock_worker

from scheduled_actions.engine import registry
from scheduled_actions.engine.cluster import child, processes
from scheduled_actions.engine.cluster.django_q.queues import STOP, ResultQueue, TaskRouter
from scheduled_actions.engine.cluster.django_q.shift_task import keep_shifts_out_of_the_log
from scheduled_actions.engine.cluster.django_q.worker_timer import TIMED_OUT, WorkerTimer
from scheduled_actions.engine.cluster.maintenance import MaintenanceLane
from scheduled_actions.engine.cluster.sentinel_log import SentinelLog
from scheduled_actions.engine.cluster.shared_state import SharedState, WorkerState
from scheduled_actions.engine.cluster.supervisor import TICK, Supervisor
from scheduled_actions.engine.execution import reporting
from scheduled_actions.engine.execution.interrupts import STOP_SIGNALS
from scheduled_actions.engine.execution.scope import in_own_context

STOP_TIMEOUT = 5.0  # For each stage of a stop that does not wait for user code.


class Sentinel(stock.Sentinel):
    pool: list[Any]

    def __init__(self, cluster_id: uuid.UUID, shared: SharedState, log: SentinelLog) -> None:
        status = shared.status
        stopping, started = (SimpleNamespace(is_set=test) for test in (lambda: status.stopping, lambda: status.started))
        super().__init__(stopping, started, cluster_id, start=False)
        self.shared, self.log = shared, log
        log.divert(logging.getLogger("django-q"))
        self.task_queue, self.result_queue = TaskRouter(shared, self.broker.unlock), ResultQueue()
        self.event_out = SimpleNamespace(is_set=lambda: status.dispatcher_done)
        self.supervisor = Supervisor(shared, log)
        # The dispatcher does the waiting, and takes one task at a time.
        Conf.POLL, Conf.BULK = 0, 1
        keep_shifts_out_of_the_log()
        registry.add_lanes(MaintenanceLane())
        if Conf.SCHEDULER:  # Run by a worker: a sentinel that waited on the database could enforce no deadline.
            registry.on_maintenance.append(lambda: scheduler(broker=self.broker))

    def spawn_process(self, target: Callable[..., None], *args: Any, worker: WorkerState | None = None) -> Any:
        def run() -> None:
            child.set_up(self.shared, self.pid, worker)
            if target is stock.pusher:
                threading.Thread(target=self._report_for_ever, daemon=True).start()
            try:
                in_own_context(target, *args)  # Or else the site's tasks would share Sentry's scope with shifts.
            finally:
                reporting.flush()

        process = stock.get_mp_context().Process(target=run, name=f"{target.__name__}-{uuid.uuid4().hex[:8]}")
        process.daemon = worker is None  # `multiprocessing` lets no daemon start processes, and jobs may want to.
        process.start()
        return process

    def spawn_worker(self) -> None:
        taken = [process.queue for process in self.pool]
        queue = next(queue for queue in self.task_queue.queues if queue not in taken)
        queue.timer = WorkerTimer()
        process = self.spawn_process(
            stock_worker, queue, self.result_queue, queue.timer, self.timeout, worker=queue.worker
        )
        process.queue, process.timer, queue.worker.pid = queue, queue.timer, process.pid
        self.pool.append(process)

    def reincarnate(self, process: Any) -> None:
        if queue := getattr(process, "queue", None):
            worker = queue.worker
            worker.ready = False
            process.kill()
            process.join()
            if worker.running_threads():
                processes.kill_marked(processes.mark_of(self.shared.cluster, worker.shift))
            queue.clear()
            worker.dead = True
            self.shared.dispatcher_wakeup.send()
        super().reincarnate(process)
        self.shared.status.reincarnations += 1

    def guard(self) -> None:
        status = self.shared.status
        self.log.event("cluster.started", "Cluster %s is running, with %d workers", self.shared.name, self.pool_size)
        self._guard_until(lambda: status.stopping or os.getppid() != self.parent_pid)
        self.stop()

    def stop(self) -> None:
        """Let running work end, with the dispatcher beating and relaying cancels until it has."""
        status, workers = self.shared.status, self.shared.workers
        status.stopping = True
        self.log.event("cluster.stopping", "Cluster %s stops when its running work has ended", self.shared.name)
        self.shared.dispatcher_wakeup.send()
        self._guard_until(lambda: status.dispatch_stopped, STOP_TIMEOUT)
        for worker in workers:
            self.shared.ask_to_end_shift(worker)
        self._guard_until(lambda: all(worker.dead or not worker.shift for worker in workers))
        self._guard_until(lambda: not any(worker.dead for worker in workers), STOP_TIMEOUT)
        status.work_ended = True
        self.shared.dispatcher_wakeup.send()
        for process in self.pool:
            process.queue.put(STOP)
        self._end([self.pusher, *self.pool], STOP_TIMEOUT)
        self.result_queue.put(STOP)
        self._end([self.monitor], self.timeout or 30)
        self.log.event("cluster.stopped", "Cluster %s has stopped", self.shared.name)

    def _guard_until(self, done: Callable[[], bool], timeout: float = float("inf")) -> None:
        deadline = time.monotonic() + timeout
        while not done() and time.monotonic() < deadline:
            children = [*self.pool, self.monitor, self.pusher]
            pipes.wait([process.sentinel for process in children], TICK / 5 if self.shared.status.stopping else TICK)
            for process in children:
                if not process.is_alive() or (process in self.pool and process.timer.value == TIMED_OUT):
                    self.reincarnate(process)
            self.supervisor.tick(self.pusher.pid)

    def _report_for_ever(self) -> None:
        """Keep django-q2's monitors informed, from the pusher: the site's cache may hang, and the sentinel must not."""
        while not self.shared.status.stopping:
            stat = Stat(self)
            stat.workers, stat.pusher = [worker.pid for worker in self.shared.workers], os.getpid()
            stat.reincarnations = self.shared.status.reincarnations
            stat.save()
            time.sleep(2)  # It expires after three.

    @staticmethod
    def _end(children: list[Any], timeout: float) -> None:
        deadline = time.monotonic() + timeout
        for process in children:
            process.join(max(deadline - time.monotonic(), 0))
            process.kill()
            process.join()


def run_sentinel(cluster_id: uuid.UUID, shared: SharedState, log: SentinelLog) -> None:
    """Run in the sentinel's own process, which starts with the stop signals blocked."""
    sentinel = Sentinel(cluster_id, shared, log)
    for number in STOP_SIGNALS:
        signal.signal(number, lambda *_: setattr(shared.status, "stopping", True))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    try:
        sentinel.start()
    except BaseException:
        logging.getLogger(__name__).exception("The sentinel failed")
        os._exit(1)  # At a normal exit it would wait for ever on children that ignore SIGTERM.
