"""Holds each guarantee against the site's books and the provider's log. It knows nothing of the engine."""

from bisect import bisect_left
from collections import Counter, defaultdict
from itertools import pairwise
from typing import NamedTuple

STEPS = ["step-1", "step-2", "step-3"]
JUST_RESUMED = 0.5
WORKER_LOST, KILLED_OFTEN = "WorkerLost", "worker died"
ACTIONS = ("action", "retried", "slot")
POSTS = ("post", "payment")
UNREPEATABLE = ("action", "slot", *POSTS)
SAFE_AFTER = 3  # The seconds in which a worker must store a result, if nothing keeps it from the database.
MOST_STRIDES = 30  # That a heavy handler may make while the live feed is not handled.


class Suspension(NamedTuple):
    pids: set
    ended: float


class Loss(NamedTuple):
    """A fault that took these processes, or the groups that they lead, from their work."""

    pids: set
    began: float
    ended: float


class Harm(NamedTuple):
    """What the faults did that can excuse a failure."""

    losses: list
    stalls: list  # The (began, ended) of each fault that may have kept any process from the database.

    def cut_short(self, arrival):
        """Say whether a fault took the process that sent this request before it had had time to store the result."""
        return any(
            {arrival.pid, arrival.group} & loss.pids
            and arrival.at <= loss.ended
            and self._unstalled(arrival.answered_at, loss.began) < SAFE_AFTER
            for loss in self.losses
        )

    def _unstalled(self, since, until):
        seconds = 0
        for began, ended in sorted(self.stalls):
            seconds += max(min(began, until) - since, 0)
            since = max(since, ended)
        return seconds + max(until - since, 0)


def check_work(entries, arrivals, harm, other_kinds=()):
    """Yield a (breach, kind, number) for each. `entries` are the books' (kind, number, what)."""
    books, seen = defaultdict(list), defaultdict(list)
    for kind, number, what in entries:
        books[kind, number].append(what)
    for arrival in arrivals:
        seen[arrival.kind, arrival.number].append(arrival)
    last_words = {arrival.pid: arrival for arrival in arrivals}
    harm = harm._replace(losses=[*harm.losses, *_poisonings(arrivals)])
    for kind, number in sorted(books.keys() | seen.keys()):
        if kind not in ("tick", "live", "login", "shared", *other_kinds):
            book, own = books[kind, number], [each for each in seen[kind, number] if each.what != "handled"]
            # A handler that has no transaction tells the provider in place of the books, and may do so twice.
            for breach in _breaches(kind, book, own, harm, was_handled=len(own) < len(seen[kind, number])):
                yield breach, kind, number
            died_alone = bool(own) and last_words[own[-1].pid] is own[-1] and harm.cut_short(own[-1])
            if not all(_has_cause(kind, failure, own, harm, died_alone) for failure in _failures(book)):
                yield "failed for a cause not its own", kind, number


def _poisonings(arrivals):
    return [Loss({each.pid}, each.at, each.at + SAFE_AFTER) for each in arrivals if each.what == "dying"]


def _failures(book):
    return [what for what in book if what.startswith("failed")]


def _breaches(kind, book, seen, harm, was_handled):
    done, failures = "done" in book, _failures(book)
    answered = [arrival for arrival in seen if arrival.status == 200]
    if kind != "slot" and "asked" not in book:
        yield "ran after a rollback"
    elif not (done or failures or was_handled or "removed" in book or (kind == "light" and answered)):
        yield "lost or stuck"
    if len(book) > len(set(book)) or done + len(failures) > 1:
        yield "fired twice" if kind == "slot" else "written twice"
    if "removed" in book and (done or failures):
        yield "outlived its account"
    if done and not answered:
        yield "done without being run"
    if "stale" in book:
        yield "kept a stale result"
    if kind == "unit" and done and not set(STEPS) <= set(book):
        yield "skipped a step"
    if kind == "poison" and done:
        yield "kept a dead worker's write"
    if kind == "spoiled" and done:
        yield "kept a failed handler's write"
    if kind in POSTS and sum(arrival.status != 429 for arrival in seen) > 1:
        yield "sent twice"
    if kind in ACTIONS:
        tries = Counter(arrival.what for arrival in seen if arrival.what != "heard")
        heard = [arrival for arrival in seen if arrival.what == "heard"]
        if max(tries.values(), default=0) > 1 or not all(map(harm.cut_short, heard[:-1])):
            yield "ran or told twice"
        if kind == "retried" and done and not heard:
            yield "never told its listener"
        if kind != "retried" and tries.keys() - {"try-1"}:
            yield "ran again without a retry"


def _has_cause(kind, failure, seen, harm, died_alone):
    """Say whether the work caused its failure, or no design could have both saved it and kept the other guarantees."""
    if KILLED_OFTEN in failure and (kind == "poison" or died_alone):
        return True
    if kind == "spoiled" and "Spoiled" in failure:
        return True
    if kind not in UNREPEATABLE:
        return was_revoked_on_its_second_try(failure, seen)
    acted_on = [arrival for arrival in seen if arrival.status != 429]
    if any(arrival.status != 200 for arrival in acted_on):
        return True
    # Work that was claimed and never seen may have begun, for all that anyone can tell after its worker's death.
    return WORKER_LOST in failure and all(map(harm.cut_short, acted_on))


def was_revoked_on_its_second_try(failure, seen):
    """After a 401 a pull is sent once more, with a new token. It fails if the provider has revoked that one."""
    refusals = [arrival for arrival in seen if arrival.status == 401]
    return "HTTP 401" in failure and any(arrival.token == "revoked" for arrival in refusals[1:])


def longest_starvation(arrivals):
    """Return the most strides that one heavy handler made between two calls of the live feed's handler.

    A stride takes some CPU time, so unlike seconds this measure does not grow with the load on the machine.
    """
    longest, strides = 0, Counter()
    for arrival in sorted(arrivals):
        if (arrival.kind, arrival.what) == ("live", "handled"):
            strides.clear()
        elif arrival.what == "stride":
            strides[arrival.number] += 1
            longest = max(longest, strides[arrival.number])
    return longest


def check_slots(entries, every):
    slots = sorted({number for kind, number, _ in entries if kind == "slot"})
    for earlier, later in pairwise(slots):
        if abs(later - earlier - every * 1000) > 1:
            yield "left out a slot", "slot", earlier


def check_balances(entries, balances):
    transfers = sum(kind == "transfer" and what == "done" for kind, _, what in entries)
    for balance in balances:
        if balance != transfers:
            yield "does not add up", "transfer", balance - transfers


def fullest_second(arrivals, suspensions=()):
    """Count the limited provider's requests, but for writes that a suspension caught after their slot's check."""
    metered = [arrival for arrival in arrivals if arrival.kind == "metered"]
    times = sorted(each.at for each in metered if not any(was_caught(each, pause) for pause in suspensions))
    return max((bisect_left(times, at + 1) - index for index, at in enumerate(times)), default=0)


def was_caught(arrival, suspension):
    """Say whether this is the first write, as its process resumed, on a connection that was open before."""
    on_resuming = suspension.ended <= arrival.at < suspension.ended + JUST_RESUMED
    return on_resuming and arrival.pid in suspension.pids and arrival.previous_at < suspension.ended
