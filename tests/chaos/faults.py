"""The faults. Each returns a true value if it found something to hit, and is counted only then."""

import re
import signal
import threading
import time
from contextlib import suppress

import psutil
from django.db import Error, connection, transaction

from scheduled_actions.models import Job
from tests.chaos.checker import Suspension
from tests.chaos.fleet import LEASE, SIZE
from tests.chaos.orders import persist
from tests.support.cluster import is_alive, wait_for

# How many in a thousand, or so. Those that cost seconds come least often.
ANYWHERE = {
    "kill_busy_worker": 250,
    "kill_any_worker": 100,
    "kill_dispatcher": 50,
    "kill_monitor": 20,
    "kill_sentinel": 6,
    "kill_main_process": 6,
    "kill_cluster": 10,
    "terminate_group": 10,
    "suspend_worker": 12,
    "suspend_dispatcher": 6,
    "suspend_cluster": 12,
    "poison": 6,
    "deadlock_handlers": 50,
    "provider_stalls": 25,
    "provider_fails": 60,
    "provider_hangs_up": 40,
    "provider_throttles": 8,
    "lock_jobs": 40,
}
WITH_A_SERVER = {
    "drop_one_connection": 180,
    "drop_a_clusters_connections": 40,
    "freeze_connections": 6,
    "cut_off_cluster": 6,
    "restart_database": 4,
    "crash_database": 4,
    "wrong_clock": 50,
}
SESSIONS = {
    "postgresql": "SELECT pid FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"
    " ORDER BY state = 'idle', state_change DESC",
    "mysql": "SELECT id FROM information_schema.processlist WHERE db = DATABASE() AND id <> CONNECTION_ID()"
    " ORDER BY command = 'Sleep', time_ms",
}


class Faults:
    def __init__(self, random, fleet, orders, provider, server):
        self.random, self.fleet, self.orders, self.provider, self.server = random, fleet, orders, provider, server
        self.weights = ANYWHERE | (WITH_A_SERVER if server else {})
        self.suspensions = []
        self.stopping = []  # Clusters that were asked to stop, and so must.
        self._timers = []

    def deal(self, count):
        """Return the kinds to inject, with each at least once if there is room."""
        kinds = self.random.sample(list(self.weights), min(count, len(self.weights)))
        kinds += self.random.choices(list(self.weights), list(self.weights.values()), k=count - len(kinds))
        self.random.shuffle(kinds)
        return kinds

    def wait_until_over(self):
        for timer in self._timers:
            timer.join()

    def kill_busy_worker(self):
        recent = {arrival.kind: arrival.pid for arrival in self.provider.arrivals[-300:]}
        living = [pid for _, pid in sorted(recent.items()) if is_alive(pid) and self.fleet.owner(pid)]
        return living and _send(self.random.choice(living), signal.SIGKILL)

    def kill_any_worker(self):
        return _send(self._child("ready for work at", self.random.randrange(5)), signal.SIGKILL)

    def kill_dispatcher(self):
        return _send(self._child("pushing tasks at"), signal.SIGKILL)

    def kill_monitor(self):
        return _send(self._child("monitoring at"), signal.SIGKILL)

    def kill_sentinel(self):
        return self._end(lambda cluster, family: _send(family[1].pid, signal.SIGKILL))

    def kill_main_process(self):
        return self._end(lambda cluster, family: cluster.process.kill())

    def kill_cluster(self):
        return self._end(lambda cluster, family: cluster.kill())

    def terminate_group(self):
        return self._end(lambda cluster, family: cluster.signal_group(signal.SIGTERM))

    def suspend_worker(self):
        return (pid := self._a_worker_in_mid_pull()) and self._suspend([psutil.Process(pid)])

    def suspend_dispatcher(self):
        return (pid := self._child("pushing tasks at")) and self._suspend([psutil.Process(pid)])

    def suspend_cluster(self):
        cluster = (pid := self._a_worker_in_mid_pull()) and self.fleet.owner(pid)
        return cluster and self._suspend(self.fleet.family(cluster))

    def poison(self):
        return self.orders.place(["poison"])

    def deadlock_handlers(self):
        return self.orders.place(["transfer"] * 4)

    def provider_stalls(self):
        return self._misbehave("stall", self.random.choice([0.2, 0.2, 1.2]))

    def provider_fails(self):
        return self._misbehave(self.random.choice([500, 503]), 0.1)

    def provider_hangs_up(self):
        return self._misbehave("hang up", 0.1)

    def provider_throttles(self):
        return self._misbehave(429, 0.1)

    def lock_jobs(self):
        """Lock running jobs against the engine's order, so that one side or the other is a deadlock's victim."""
        running = persist(lambda: list(Job.objects.running().order_by("-pk").values_list("pk", flat=True)[:200]))
        with suppress(Error), transaction.atomic():
            for pk in running[:: len(running) // 8 + 1]:
                list(Job.objects.filter(pk=pk).locked().values("pk"))
                time.sleep(0.01)
        return running

    def drop_one_connection(self):
        with suppress(Error), connection.cursor() as cursor:
            cursor.execute(SESSIONS[connection.vendor])
            if sessions := cursor.fetchall():
                end = "SELECT pg_terminate_backend(%s)" if connection.vendor == "postgresql" else "KILL %s"
                cursor.execute(end, self.random.choice(sessions[:6]))
                return True
        return False

    def drop_a_clusters_connections(self):
        self.fleet.proxy.drop()
        return True

    def freeze_connections(self):
        self.fleet.proxy.freeze()
        return True

    def cut_off_cluster(self):
        self.fleet.proxy.drop(refuse=True)
        return self._later(self._past_the_lease(), self.fleet.proxy.resume)

    def restart_database(self):
        self.server.restart()
        return True

    def crash_database(self):
        self.server.kill()
        self.server.start()
        return True

    def wrong_clock(self):
        self.fleet.set_clock(self.random.randrange(SIZE), self.random.choice([-86_400, -90, -2, 0, 2, 90, 86_400]))
        return True

    def _misbehave(self, mood, seconds):
        self.provider.misbehave(mood, seconds)
        return True

    def _child(self, words, back=0):
        """Return the pid of one of the latest living children that announced themselves in these words."""
        cluster = self.random.choice(self.fleet.seats)
        pids = map(int, re.findall(words.encode() + rb" (\d+)", cluster.log.read_bytes()))
        living = [pid for pid in list(pids)[-200:] if self.fleet.owner(pid) is cluster and is_alive(pid)]
        return living and living[-1 - back % len(living)]

    def _a_worker_in_mid_pull(self):
        number = self.orders.place(["written"], what="slow")
        with suppress(AssertionError):
            return wait_for(lambda: self.provider.sightings("written", number), 5)[0].pid

    def _end(self, how):
        cluster = self.random.choice(self.fleet.seats)
        if len(family := self.fleet.family(cluster)) < 5:  # It is still starting.
            return False
        how(cluster, family)
        self.stopping += family
        self.fleet.replace(cluster)
        return True

    def _suspend(self, processes):
        def resume():
            self.suspensions.append(Suspension({process.pid for process in processes}, time.time()))
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.resume()

        for process in processes:
            _send(process.pid, signal.SIGSTOP)
        return self._later(self._past_the_lease(), resume)

    def _past_the_lease(self):
        return LEASE + self.random.uniform(2, 3)

    def _later(self, seconds, undo):
        self._timers.append(threading.Timer(seconds, undo))
        self._timers[-1].start()
        return True


def _send(pid, number):
    with suppress(psutil.NoSuchProcess):
        if pid:
            psutil.Process(pid).send_signal(number)
            return True
    return False
