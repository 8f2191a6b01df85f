"""The clusters of a fault run. One that ends is replaced, as a process manager would do."""

import itertools
import json
import os
import threading
from collections import Counter
from contextlib import suppress
from urllib.parse import urlsplit

import psutil

from tests.chaos.site.patches import SKEW
from tests.support.cluster import Cluster

LEASE = 3
HANDLER_TIMEOUT = 5  # Longer than the lease, as by default.
SIZE = 3
CLIENTS = ["pulling.clients.RequestsClient", "pulling.clients.CurlClient"]


class Fleet:
    """The last seat reaches the database through the proxy, if there is one."""

    def __init__(self, folder, proxy, *, unfenced):
        self.folder, self.proxy, self.unfenced = folder, proxy, unfenced
        self.all = []
        self._starts, self._replacing = itertools.count(), threading.Lock()
        for seat in range(SIZE):
            self._clock(seat).write_bytes(SKEW.pack(0))
        self.seats = [self._start(seat) for seat in range(SIZE)]

    def _clock(self, seat):
        return self.folder / f"clock-{seat}"

    def _start(self, seat, ulimit=None):
        count = next(self._starts)
        env = {
            "DJANGO_SETTINGS_MODULE": "tests.chaos.settings",
            "CHAOS_CLOCK": str(self._clock(seat)),
            "CHAOS_CLIENT": CLIENTS[count % 2],
            "CHAOS_REMOTE": "yes" if count < 2 * SIZE or count % 3 == 0 else "",
            "CHAOS_UNFENCED": "yes" if self.unfenced else "",
        }
        database = {"PORT": urlsplit(self.proxy.url).port} if self.proxy and seat == SIZE - 1 else {}
        paceline = {"LEASE": LEASE, "HANDLER_TIMEOUT": HANDLER_TIMEOUT, "POLL_INTERVAL": 0.1, "SHIFT": 10}
        log = self.folder / f"cluster-{count}.log"
        cluster = Cluster(log, paceline=paceline, q={"workers": 5}, database=database, env=env, ulimit=ulimit)
        cluster.seat = seat
        self.all.append(cluster)
        return cluster

    def replace(self, cluster, ulimit=None):
        """Return False if it has been replaced already."""
        with self._replacing:
            if is_seated := cluster in self.seats:
                self.seats[cluster.seat] = self._start(cluster.seat, ulimit)
        return is_seated

    def set_clock(self, seat, seconds):
        with self._clock(seat).open("r+b") as file:
            file.write(SKEW.pack(seconds))

    def owner(self, pid):
        with suppress(ProcessLookupError):
            group = pid and os.getpgid(pid)
            return next((cluster for cluster in self.seats if cluster.pid == group), None)

    @staticmethod
    def family(cluster):
        """Return the main process, the sentinel, and then its children."""
        with suppress(psutil.NoSuchProcess):
            main = psutil.Process(cluster.pid)
            return [main, *main.children(recursive=True)]
        return []

    def errors(self):
        """Count the clusters' error lines by event, as a lead for whoever looks into a breach."""
        lines = (line for cluster in self.all for line in cluster.log.open() if '"error"' in line[:200].lower())
        return Counter(_event(line) for line in lines)

    def kill(self):
        for cluster in self.all:
            if cluster.process.returncode is None or cluster in self.seats:
                cluster.kill()


def _event(line):
    with suppress(ValueError):
        fields = json.loads(line)
        return fields.get("event.action") or fields["message"][:30]
    return "not JSON"
