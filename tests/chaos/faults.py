"""The faults. Each returns when it is over, with a true value if it found something to hit. Several run at once."""

import re
import signal
import threading
import time
from collections import defaultdict
from contextlib import contextmanager, suppress

import psutil
from django.db import Error, connection, transaction

from pulling import Priority
from scheduled_actions.models import Job
from tests.chaos.accounts import AccountFaults
from tests.chaos.checker import MOST_STRIDES, SAFE_AFTER, Harm, Loss, Suspension
from tests.chaos.fleet import HANDLER_TIMEOUT, LEASE, SIZE
from tests.chaos.persistence import persist
from tests.chaos.site.batched import Batched
from tests.chaos.site.models import Entry
from tests.support.cluster import comes_true, is_alive

PROCESS_LIST = "SELECT id FROM information_schema.processlist WHERE db = DATABASE() AND id <> CONNECTION_ID()"
SESSIONS = {
    "PostgreSQL": "SELECT pid FROM pg_stat_activity WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"
    " ORDER BY state = 'idle', state_change DESC",
    "MariaDB": f"{PROCESS_LIST} ORDER BY command = 'Sleep', time_ms",
    "MySQL": f"{PROCESS_LIST} ORDER BY command = 'Sleep', time",
}
PAST_THE_HANDLER_TIMEOUT = HANDLER_TIMEOUT + 1.5
OUTAGE = 8  # Longer than the tries of a feed's default rule last.
FEW_DESCRIPTORS = 96
AFTERMATH = 2  # The seconds in which a cluster notices that a fault is over, or that it was cut off.


class Faults(AccountFaults):
    def __init__(self, random, fleet, orders, provider, server, disk):
        super().__init__(random, orders, provider)
        self.fleet, self.server, self.disk = fleet, server, disk
        self.suspensions = []
        self.harm = Harm([], [])
        self.stopping = []  # Clusters that were asked to stop, and so must.
        self._turn = defaultdict(threading.Lock)  # For each thing that two faults must not work on at once.

    def kill_busy_worker(self):
        recent = {arrival.kind: arrival.pid for arrival in self.provider.arrivals[-300:]}
        living = [pid for _, pid in sorted(recent.items()) if is_alive(pid) and self.fleet.owner(pid)]
        return living and self.kill(self.random.choice(living))

    def kill_any_worker(self):
        return (pid := self._child("ready for work at", self.random.randrange(5))) and self.kill(pid)

    def kill_dispatcher(self):
        return _send(self._child("pushing tasks at"), signal.SIGKILL)

    def kill_monitor(self):
        return _send(self._child("monitoring at"), signal.SIGKILL)

    def kill_sentinel(self):
        return self._kill_part_of_a_cluster(1)

    def kill_main_process(self):
        return self._kill_part_of_a_cluster(0)

    def kill_cluster(self):
        return (cluster := self._a_cluster()) and self.kill_all_of(cluster)

    def terminate_group(self):
        return (cluster := self._a_cluster()) and self._terminate(cluster)

    def stop_with_short_grace(self):
        """Stop a cluster that has sent POSTs with slow handlers, and kill what is left of it soon after."""
        first = self.orders.place(["payment"] * 30) - 29
        cluster = self._terminate(self.fleet.owner(self._sender_of("payment", first, patience=30)))
        if cluster and not comes_true(lambda: cluster.process.poll() is not None, SAFE_AFTER + 1):
            with self._losing(cluster.pid):
                cluster.kill()
        return cluster

    def few_descriptors(self):
        """Replace a cluster by one that may open few files, and ask for more slow pulls than that."""
        if not (old := self._a_cluster()) or not self._terminate(old, ulimit=f"-n {FEW_DESCRIPTORS}"):
            return False
        new = self.fleet.seats[old.seat]
        comes_true(lambda: any(arrival.group == new.pid for arrival in self.provider.arrivals[-99:]), 10)
        return self.orders.place(["crowd"] * 3 * FEW_DESCRIPTORS, what="slow")

    def suspend_worker(self):
        return (pid := self._a_worker_in_mid_pull()) and self._suspend([psutil.Process(pid)], pid)

    def suspend_dispatcher(self):
        cluster = (pid := self._child("pushing tasks at")) and self.fleet.owner(pid)
        return cluster and self._suspend([psutil.Process(pid)], cluster.pid)

    def suspend_cluster(self):
        cluster = self.fleet.owner(self._a_worker_in_mid_pull())
        return cluster and self._suspend(self.fleet.family(cluster), cluster.pid)

    def poison(self):
        return self.orders.place(["poison"])

    def poison_among_responses(self):
        return self.orders.place(["batched"] * 5 + ["poison"] + ["batched"] * 5, feed=Batched)

    def deadlock_handlers(self):
        return self.orders.place(["transfer"] * 4)

    def heavy_handlers(self):
        """Give a LOWEST feed more handlers that run on and on than a worker has threads, beside a HIGHEST feed."""
        if self.server:
            self.fleet.proxy.resume()
        comes_true(lambda: not persist(Job.objects.filter(code__endswith=".Poison").exists))
        with self.orders.live_feed():
            comes_true(self._seen_from_now("live", "handled", times=3))
            has_gone_far = self._seen_from_now("heavy", "stride", times=MOST_STRIDES + 25)
            with self.provider.misbehaving("busy", ["heavy"]):
                self.orders.place(["heavy"] * 8)
                return comes_true(has_gone_far)

    def provider_stalls(self):
        return self._misbehave("stall", self.random.choice([0.2, 0.2, 1.2]))

    def provider_fails(self):
        return self._misbehave(self.random.choice([500, 503]), 0.1)

    def provider_hangs_up(self):
        return self._misbehave("hang up", 0.1)

    def provider_throttles(self):
        return self._misbehave(429, 0.1)

    def provider_outage(self):
        return self._refuse("outage", self.random.choice([502, 503, 504]), OUTAGE)

    def provider_throttles_with_403(self):
        return self._refuse("forbidden", self.random.choice([403, "spent"]), 0.2)

    def lock_jobs(self):
        """Lock running jobs against the engine's order, so that one side or the other is a deadlock's victim."""
        running = persist(lambda: list(Job.objects.running().order_by("-pk").values_list("pk", flat=True)[:200]))
        with suppress(Error), transaction.atomic():
            for pk in running[:: len(running) // 8 + 1]:
                list(Job.objects.filter(pk=pk).locked().values("pk"))
                time.sleep(0.01)
        return running

    def lock_table(self):
        return self._lock(self.random.choice([Entry, Job]), self.random.choice([0.3, 0.3, 1, 2.5]))

    def stall_database(self):
        """Keep handlers waiting past their timeout: for a server that stands still, or for their table."""
        if not self.server or self.random.random() < 0.5:
            return self._lock(Entry, PAST_THE_HANDLER_TIMEOUT)
        with self._hindering_answers_to(["written", "post"] * 4), self._turn["server"], self.server.suspended():
            time.sleep(PAST_THE_HANDLER_TIMEOUT)
        return True

    def fill_disk(self):
        with self._hindering_answers_to(["bulky"] * 6), self._turn["server"], self.disk.full():
            time.sleep(2)
        return True

    def drop_one_connection(self):
        with self._turn["database"], suppress(Error), connection.cursor() as cursor:
            cursor.execute(SESSIONS[connection.display_name])
            if sessions := cursor.fetchall():
                end = "SELECT pg_terminate_backend(%s)" if connection.vendor == "postgresql" else "KILL %s"
                cursor.execute(end, self.random.choice(sessions[:6]))
                return True
        return False

    def drop_a_clusters_connections(self):
        with self._turn["proxy"]:
            self.fleet.proxy.drop()
        return True

    def freeze_connections(self):
        """Each is found out only when it is next used, and a new one takes most of a lease."""
        with self._stalling(), self._losing_the_proxied_clusters():
            self.fleet.proxy.freeze()
            time.sleep(LEASE)
        return True

    def cut_off_cluster(self):
        with self._turn["proxy"], self._stalling(), self._losing_the_proxied_clusters():
            self.fleet.proxy.drop(refuse=True)
            time.sleep(self._past_the_lease())
            self.fleet.proxy.resume()
        return True

    def far_database(self):
        with self._turn["distance"]:
            self.fleet.proxy.round_trip = 0.02
            time.sleep(4)
            self.fleet.proxy.round_trip = 0
        return True

    def restart_database(self):
        with self._turn["database"], self._turn["server"], self._stalling():
            self.server.restart()
        return True

    def crash_database(self):
        with self._turn["database"], self._turn["server"], self._stalling():
            self.server.kill()
            self.server.start()
        return True

    def wrong_clock(self):
        self.fleet.set_clock(self.random.randrange(SIZE), self.random.choice([-86_400, -90, -2, 0, 2, 90, 86_400]))
        return True

    def keep_the_server_up(self, until):
        """Do as a process manager would: a server may end by itself, even some time after its disk was full."""
        while not until.wait(0.2):
            with self._turn["server"]:
                if self.server.process.poll() is not None:
                    print("The database server ended by itself, and is started again")
                    with self._stalling():
                        self.server.kill()
                        self.server.start()

    def kill(self, pid):
        with self._losing(pid):
            return _send(pid, signal.SIGKILL)

    def kill_all_of(self, cluster):
        with self._losing(cluster.pid):
            cluster.kill()
        self.fleet.replace(cluster)
        return True

    def _kill_part_of_a_cluster(self, index):
        if not (cluster := self._a_cluster()) or len(family := self.fleet.family(cluster)) <= index:
            return False
        self.stopping += family
        with self._losing(cluster.pid):
            _send(family[index].pid, signal.SIGKILL)
            self.fleet.replace(cluster)
            comes_true(lambda: not any(is_alive(process.pid) for process in family), 10)
        return True

    def _terminate(self, cluster, **options):
        if not cluster or not self.fleet.replace(cluster, **options):
            return None
        self.stopping += self.fleet.family(cluster)
        cluster.signal_group(signal.SIGTERM)
        return cluster

    def _suspend(self, processes, lost):
        with self._stalling(), self._losing(lost, AFTERMATH):
            for process in processes:
                _send(process.pid, signal.SIGSTOP)
            time.sleep(self._past_the_lease())
            self.suspensions.append(Suspension({process.pid for process in processes}, time.time()))
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    process.resume()
        return True

    def _misbehave(self, mood, seconds):
        with self._turn["provider"], self.provider.misbehaving(mood):
            time.sleep(seconds)
        return True

    def _refuse(self, kind, mood, seconds):
        """Refuse all of one provider's pulls, for so many seconds from the first."""
        with self._turn[kind], self.provider.misbehaving(mood, [kind]):
            was_refused = self._seen_from_now(kind, "get")
            self.orders.place([kind] * self.random.choice([3, 20]))
            hit = comes_true(was_refused)
            time.sleep(seconds)
        return hit

    def _lock(self, model, seconds):
        """Lock a table as a migration would. On SQLite a transaction locks them all."""
        with self._hindering_answers_to(["written", "post"] * 4), suppress(Error):
            with transaction.atomic(), connection.cursor() as cursor:
                if connection.vendor == "postgresql":
                    cursor.execute(f"SET LOCAL lock_timeout = '1s'; LOCK TABLE {model._meta.db_table}")
                elif connection.vendor == "mysql":
                    cursor.execute("SET lock_wait_timeout = 1")
                    cursor.execute(f"LOCK TABLES {model._meta.db_table} WRITE")
                time.sleep(seconds)
            connection.close()  # MySQL's lock outlasts a commit.
            return True
        return False

    @contextmanager
    def _hindering_answers_to(self, kinds):
        """Begin a fault of the database when the provider is about to answer new pulls of these kinds."""
        with self._turn["database"]:
            self._sender_of(kinds[-1], self.orders.place(kinds, what="late", priority=Priority.HIGH), patience=1)
            with self._stalling():
                yield

    @contextmanager
    def _stalling(self):
        began = time.time()
        yield
        self.harm.stalls.append((began, time.time() + AFTERMATH))

    @contextmanager
    def _losing(self, pid, aftermath=0.5):
        began = time.time()
        yield
        self.harm.losses.append(Loss({pid}, began, time.time() + aftermath))

    @contextmanager
    def _losing_the_proxied_clusters(self):
        began = time.time()
        yield
        pids = {cluster.pid for cluster in self.fleet.all if cluster.seat == SIZE - 1}
        self.harm.losses.append(Loss(pids, began, time.time() + AFTERMATH))

    def _a_cluster(self):
        """Return a cluster that has finished starting, or None."""
        cluster = self.random.choice(self.fleet.seats)
        return cluster if len(self.fleet.family(cluster)) >= 5 else None

    def _child(self, words, back=0):
        """Return the pid of one of the latest living children that announced themselves in these words."""
        cluster = self.random.choice(self.fleet.seats)
        pids = map(int, re.findall(words.encode() + rb" (\d+)", cluster.log.read_bytes()))
        living = [pid for pid in list(pids)[-40:] if self.fleet.owner(pid) is cluster and is_alive(pid)]
        return living and living[-1 - back % len(living)]

    def _a_worker_in_mid_pull(self):
        return self._sender_of("written", self.orders.place(["written"], what="slow", priority=Priority.HIGH))

    def _sender_of(self, kind, number, patience=5):
        sightings = comes_true(lambda: self.provider.sightings(kind, number), patience)
        return sightings and sightings[0].pid

    def _seen_from_now(self, kind, what, times=1):
        """Return a function that says whether any one piece of work has since sent this request so many times."""
        start = len(self.provider.arrivals)

        def was_seen():
            numbers = [each.number for each in self.provider.arrivals[start:] if (each.kind, each.what) == (kind, what)]
            return any(numbers.count(number) >= times for number in set(numbers))

        return was_seen

    def _past_the_lease(self):
        return LEASE + self.random.uniform(2, 3)


def _send(pid, number):
    with suppress(psutil.NoSuchProcess):
        if pid:
            psutil.Process(pid).send_signal(number)
            return True
    return False
