"""Renews this cluster's row, and rescues the jobs of clusters and shifts that are gone."""

import logging
import os
import socket
import time
from datetime import datetime
from typing import Any

from logging_json import Logger
from scheduled_actions.conf import conf
from scheduled_actions.engine import clock, registry
from scheduled_actions.engine.cluster import processes
from scheduled_actions.engine.cluster.rescue import rescue, rescue_from_lost_cluster
from scheduled_actions.engine.cluster.shared_state import SharedState
from scheduled_actions.engine.db import backend, bulk, transaction
from scheduled_actions.engine.models import Cluster, Job

log = Logger(__name__)


class Heartbeat:
    """Another cluster is dead once its row has not changed for its whole lease, while our own beats all succeeded.

    So a database outage, which stops everyone's beats, ends no lease; and no two machines' clocks are compared.
    """

    def __init__(self, shared: SharedState) -> None:
        self.shared = shared
        self.interval = min(1.0, conf().LEASE / 6)
        self.due_at = 0.0
        self._beat_at = self._unbroken_since = float("-inf")
        self._seen: dict[int, tuple[datetime, float]] = {}  # Each other cluster's last beat, and when we first saw it.

    def beat(self) -> None:
        now = time.monotonic()
        clock.save()
        self._write()
        self.shared.status.lease_until = now + conf().LEASE
        if time.monotonic() - self._beat_at > conf().LEASE / 2:
            self._unbroken_since = time.monotonic()
        self._beat_at, self.due_at = now, now + self.interval
        self._rescue_orphaned_jobs(self._remove_dead_clusters(now))

    def note_outage(self) -> None:
        """Note a failure. What kept us from the database may have kept the others too, so their leases start anew."""
        self._beat_at = float("-inf")

    def deregister(self) -> None:
        rescue(Job.objects.running().filter(cluster=self.shared.cluster))
        bulk.delete(Cluster.objects.filter(pk=self.shared.cluster))

    def _write(self) -> None:
        now = time.monotonic()
        workers: list[dict[str, Any]] = [
            {
                "pid": worker.pid,
                "lane": worker.lane if worker.shift else "",
                "jobs": [thread.job for thread in worker.running_threads()],
                "seconds": round(now - worker.since) if worker.shift else 0,
                "resting": bool(worker.shift and not worker.busy_since),
            }
            for worker in self.shared.workers
        ]
        beat = {"beat_at": clock.now(), "workers": workers, "stopping": self.shared.status.stopping}
        if not Cluster.objects.filter(pk=self.shared.cluster).update(**beat):
            Cluster.objects.create(
                pk=self.shared.cluster,
                name=self.shared.name,
                host=socket.gethostname(),
                machine=processes.machine(),
                pid=os.getppid(),
                started_at=clock.now(),
                lease=conf().LEASE,
                queues=conf().QUEUES,
                declared=registry.declared_schedules,
                **beat,
            )
            self._note_clusters_changed()

    def _note_clusters_changed(self) -> None:
        self.shared.status.clusters_changed, self.shared.status.maintenance_at = True, 0

    def _remove_dead_clusters(self, now: float) -> set[int]:
        """Delete the rows of dead clusters, and return the ids of the others."""
        others = Cluster.objects.exclude(pk=self.shared.cluster)
        seen = {}
        for pk, beat_at, lease, machine, pid in others.values_list("pk", "beat_at", "lease", "machine", "pid"):
            known = self._seen.get(pk)
            seen[pk] = known if known and known[0] == beat_at else (beat_at, time.monotonic())
            died_here = machine and machine == processes.machine() and processes.is_gone(pid)
            if died_here or now - max(seen[pk][1], self._unbroken_since) >= lease:
                if died_here:
                    processes.kill_marked(processes.mark_of(pk))
                if self._remove(pk, beat_at):
                    del seen[pk]
        if seen.keys() != self._seen.keys():
            self._note_clusters_changed()
        self._seen = seen
        return set(seen)

    def _remove(self, pk: int, beat_at: datetime) -> bool:
        """Return False if the cluster has beaten after all, or another cluster is removing it."""
        with transaction():
            if not (dead := Cluster.objects.filter(pk=pk, beat_at=beat_at).locked(skip=True).first()):
                return False
            backend().end_sessions(pk)
            bulk.delete(Cluster.objects.filter(pk=pk))
        log.event("cluster.lost", "Cluster %s (%s) has stopped beating", str(dead), pk, level=logging.ERROR)
        return True

    def _rescue_orphaned_jobs(self, others: set[int]) -> None:
        """Rescue the jobs of clusters that have no row, and of our own shifts that have ended."""
        running = Job.objects.running()
        holders = list(running.values_list("cluster", "shift").distinct())
        # Our shifts and the clusters' rows are read after the jobs. Read before, they could miss a shift or a
        # cluster that had just started, and its jobs would be taken from it.
        ours = {worker.shift for worker in self.shared.workers}
        for cluster, shift in holders:
            if cluster == self.shared.cluster and shift not in ours:
                rescue(running.filter(cluster=cluster, shift=shift))
        for cluster in {cluster for cluster, _ in holders} - others - {self.shared.cluster}:
            if not Cluster.objects.filter(pk=cluster).exists():
                rescue_from_lost_cluster(running.filter(cluster=cluster))
