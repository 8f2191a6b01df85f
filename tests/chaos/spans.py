"""Work that tells the provider when it begins and ends, and of which only one may run at a time."""

from collections import defaultdict
from typing import NamedTuple


class Span(NamedTuple):
    began: float
    ended: float
    number: int
    pids: set  # Its process, and that one's group.


def spans_by_account(kind, arrivals):
    """Return them in order. One that never said that it ended runs for as long as its process was heard from."""
    spans, last_heard, ends = defaultdict(list), {}, {}
    for each in sorted(arrivals, key=lambda each: each.at, reverse=True):
        heard_until = last_heard.setdefault((each.pid, each.group), each.at)
        if (each.kind, each.what) == (kind, "end"):
            ends[each.number, each.pid] = each.at
        elif (each.kind, each.what) == (kind, "begin"):
            ended = ends.get((each.number, each.pid), heard_until)
            spans[each.account].append(Span(each.at, ended, each.number, {each.pid, each.group}))
    return {account: own[::-1] for account, own in spans.items()}


def overlapping(spans, harm):
    """Yield those that began while another ran, unless a fault had taken the process of one from its cluster."""
    running = []
    for span in spans:
        running = [other for other in running if other.ended > span.began]
        losses = [loss for loss in harm.losses if loss.began <= span.began] if running else []
        for other in running:
            if not any(each.pids & loss.pids and each.began <= loss.ended for each in (other, span) for loss in losses):
                yield span
        running.append(span)
