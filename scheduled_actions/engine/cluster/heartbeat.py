"""Says that this cluster lives, and finds the clusters and shifts that do not."""

import logging
import os
import socket
import time
from datetime import datetime
from typing import Any

from logging_json import Logger
from scheduled_actions.conf import conf
from scheduled_actions.engine import bulk, clock, membership, sql
from scheduled_actions.engine.cluster import processes
from scheduled_actions.engine.cluster.board import Board
from scheduled_actions.engine.db import transaction
from scheduled_actions.engine.models import Cluster, Job
from scheduled_actions.engine.rescue import rescue

log = Logger(__name__)


class Heartbeat:
    def __init__(self, board: Board) -> None:
        self.board = board
        self.interval = min(1.0, conf().LEASE / 6)
        self.due_at = 0.0
        self._beat_at = self._unbroken_since = float("-inf")
        self._seen: dict[int, tuple[datetime, float]] = {}  # Each other cluster's last beat, and when we first saw it.

    def beat(self) -> None:
        now = time.monotonic()
        self._write()
        self.board.state.vouched_until = now + conf().LEASE
        if time.monotonic() - self._beat_at > conf().LEASE / 2:
            self._unbroken_since = time.monotonic()
        self._beat_at, self.due_at = now, now + self.interval
        self._sweep(self._bury_the_dead(now))

    def broke(self) -> None:
        """Note a failure. What kept us from the database may have kept the others too, so their leases start anew."""
        self._beat_at = float("-inf")

    def sign_off(self) -> None:
        rescue(Job.objects.running().filter(cluster=self.board.cluster))
        bulk.delete(Cluster.objects.filter(pk=self.board.cluster))

    def _write(self) -> None:
        now = time.monotonic()
        workers: list[dict[str, Any]] = [
            {
                "pid": slot.pid,
                "lane": slot.lane if slot.shift else "",
                "jobs": [watch.job for watch in slot.watching()],
                "seconds": round(now - slot.since) if slot.shift else 0,
                "resting": bool(slot.shift and not slot.busy_since),
            }
            for slot in self.board.slots
        ]
        beat = {"beat_at": clock.now(), "workers": workers, "stopping": self.board.state.stopping}
        if not Cluster.objects.filter(pk=self.board.cluster).update(**beat):
            Cluster.objects.create(
                pk=self.board.cluster,
                name=self.board.name,
                host=socket.gethostname(),
                machine=processes.machine(),
                pid=os.getppid(),
                started_at=clock.now(),
                lease=conf().LEASE,
                queues=conf().QUEUES,
                declared=membership.declarations,
                **beat,
            )
            self._members_changed()

    def _members_changed(self) -> None:
        self.board.state.members_changed, self.board.state.upkeep_at = True, 0

    def _bury_the_dead(self, now: float) -> set[int]:
        """Delete the rows of dead clusters, and return the ids of the others."""
        others = Cluster.objects.exclude(pk=self.board.cluster)
        seen = {}
        for pk, beat_at, lease, machine, pid in others.values_list("pk", "beat_at", "lease", "machine", "pid"):
            known = self._seen.get(pk)
            seen[pk] = known if known and known[0] == beat_at else (beat_at, time.monotonic())
            died_here = machine and machine == processes.machine() and processes.is_gone(pid)
            if died_here or now - max(seen[pk][1], self._unbroken_since) >= lease:
                if died_here:
                    processes.kill_offspring(processes.mark_of(pk))
                if self._bury(pk, beat_at):
                    del seen[pk]
        if seen.keys() != self._seen.keys():
            self._members_changed()
        self._seen = seen
        return set(seen)

    def _bury(self, pk: int, beat_at: datetime) -> bool:
        """Return False if the cluster has beaten after all, or another is burying it."""
        with transaction():
            if not (dead := Cluster.objects.filter(pk=pk, beat_at=beat_at).locked(skip=True).first()):
                return False
            sql.end_sessions(pk)
            bulk.delete(Cluster.objects.filter(pk=pk))
        log.event("cluster.lost", "Cluster %s (%s) has stopped beating", str(dead), pk, level=logging.ERROR)
        return True

    def _sweep(self, others: set[int]) -> None:
        """Rescue the jobs of clusters that have no row, and of our own shifts that have ended."""
        running = Job.objects.running()
        holders = list(running.values_list("cluster", "shift").distinct())
        # Both of these are read after the jobs, so neither can be too old to know a job's holder.
        ours = {slot.shift for slot in self.board.slots}
        for cluster, shift in holders:
            if cluster == self.board.cluster:
                gone = shift not in ours
            else:
                gone = cluster not in others and not Cluster.objects.filter(pk=cluster).exists()
            if gone:
                rescue(running.filter(cluster=cluster, shift=shift))
