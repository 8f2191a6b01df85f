"""Holds each guarantee against the site's books and the provider's log. It knows nothing of the engine."""

from bisect import bisect_left
from collections import Counter, defaultdict
from itertools import pairwise
from typing import NamedTuple

STEPS = ["step-1", "step-2", "step-3"]
JUST_RESUMED = 0.5
KILLED_OFTEN = "worker died"


class Suspension(NamedTuple):
    pids: set
    ended: float


def check_work(entries, arrivals):
    """Yield a (breach, kind, number) for each. `entries` are the books' (kind, number, what)."""
    books, seen = defaultdict(list), defaultdict(list)
    for kind, number, what in entries:
        books[kind, number].append(what)
    for arrival in arrivals:
        seen[arrival.kind, arrival.number].append(arrival)
    for kind, number in sorted(books.keys() | seen.keys()):
        if kind != "tick":
            for breach in _breaches(kind, books[kind, number], seen[kind, number]):
                yield breach, kind, number


def _breaches(kind, book, seen):
    done, failures = "done" in book, [what for what in book if what.startswith("failed")]
    answered = [arrival for arrival in seen if arrival.status == 200]
    if kind != "slot" and "asked" not in book:
        yield "ran after a rollback"
    elif not (done or failures or (kind == "light" and answered)):
        yield "lost or stuck"
    if len(book) > len(set(book)) or done + len(failures) > 1:
        yield "fired twice" if kind == "slot" else "written twice"
    if done and not answered:
        yield "done without being run"
    if "stale" in book:
        yield "kept a stale result"
    if kind == "unit" and done and not set(STEPS) <= set(book):
        yield "skipped a step"
    if kind == "poison" and done:
        yield "kept a dead worker's write"
    if kind == "post" and sum(arrival.status != 429 for arrival in seen) > 1:
        yield "sent twice"
    if kind in ("action", "retried", "slot"):
        told = Counter(arrival.what for arrival in seen)
        if max(told.values(), default=0) > 1:
            yield "ran or told twice"
        if kind != "retried" and told.keys() - {"try-1"}:
            yield "ran again without a retry"
    elif kind != "post" and any(KILLED_OFTEN not in failure for failure in failures):
        yield "failed with tries left"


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
    times = sorted(a.at for a in arrivals if a.kind == "metered" and not any(_caught(a, s) for s in suspensions))
    return max((bisect_left(times, at + 1) - index for index, at in enumerate(times)), default=0)


def _caught(arrival, suspension):
    """Say whether this is the first write, as its process resumed, on a connection that was open before."""
    on_resuming = suspension.ended <= arrival.at < suspension.ended + JUST_RESUMED
    return on_resuming and arrival.pid in suspension.pids and arrival.previous_at < suspension.ended
