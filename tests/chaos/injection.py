"""Injects faults, several at a time, while one thread asks for a mix of work with each."""

import time
from collections import Counter, deque
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import suppress
from datetime import UTC, datetime

import psutil

from scheduled_actions.engine import db
from scheduled_actions.models import Job
from tests.chaos.persistence import persist
from tests.chaos.plan import ALONE

AT_ONCE = 12
MOST_UNPLACED = 12  # Faults go on while the database takes no work, until so many mixes wait.
BACKLOG = 600
PATIENCE = 60  # For the queue to move at all.
PAUSE = 0.3  # The longest between two faults.


def inject(kinds, faults, orders, options, deadline):
    """Return how many faults of each kind hit something. One that does not is tried again."""
    injected, left, running, mixes = Counter(), deque(kinds), {}, deque()

    def wait_until_at_most(count):
        while ended := wait(running, None if len(running) > count else 0, FIRST_COMPLETED).done:
            for future in ended:
                kind = running.pop(future)
                if future.result():
                    injected[kind] += 1
                else:
                    left.insert(3, kind)

    def place_a_mix():
        if is_moving := drains_to(BACKLOG, Job.objects.exclude(state=Job.State.WAITING)):
            orders.place_a_mix(-(-options.jobs // options.faults))
        return is_moving

    with ThreadPoolExecutor(AT_ONCE) as threads, ThreadPoolExecutor(1) as caller:
        while left and time.monotonic() < deadline:
            if len(mixes) >= MOST_UNPLACED and not mixes.popleft().result():
                caller.shutdown(cancel_futures=True)
                break
            kind = left.popleft()
            is_alone = kind == ALONE or options.unfenced
            wait_until_at_most(0 if is_alone else AT_ONCE - 1)
            if kind == ALONE:
                wait(mixes)
                drains_to(5, Job.objects.exclude(state=Job.State.WAITING))
            else:
                mixes.append(caller.submit(place_a_mix))
            time.sleep(faults.random.uniform(0, PAUSE))
            running[threads.submit(_inject_one, faults, kind)] = kind
            if is_alone:
                wait_until_at_most(0)
            while running and not left:
                wait_until_at_most(len(running) - 1)
        wait_until_at_most(0)
    for mix in mixes:
        if not mix.cancelled():
            mix.result()
    return injected


def _inject_one(faults, kind):
    began, hit = time.time(), False
    with suppress(psutil.NoSuchProcess):
        hit = getattr(faults, kind)()
    db.discard_connection()
    with (faults.fleet.folder / "faults.log").open("a") as log:
        at = datetime.fromtimestamp(began, UTC)
        print(f"{at:%T.%f} {kind} {'took' if hit else 'missed after'} {time.time() - began:.1f} s", file=log)
    return hit


def drains_to(size, jobs):
    """Wait for these jobs to become fewer. Give up when they have stopped doing so."""
    least, since = float("inf"), time.monotonic()
    while (queued := persist(jobs.count)) > size:
        if queued < least:
            least, since = queued, time.monotonic()
        if time.monotonic() - since > PATIENCE:
            return False
        time.sleep(0.1)
    return True
