"""Holds the guarantees about keyed tasks against the site's books and the provider's log."""

from tests.chaos.spans import overlapping, spans_by_account


def check_keys(entries, arrivals, harm):
    """Yield a (breach, kind, number) for each. The provider's log has a task's key as its account."""
    asked = {number for kind, number, _ in entries if kind == "keyed"}
    ended = {each.number for each in arrivals if (each.kind, each.what) == ("keyed", "end")}
    yield from [("lost or stuck", "keyed", number) for number in sorted(asked - ended)]
    yield from [("ran after a rollback", "keyed", number) for number in sorted(ended - asked)]
    for tries in spans_by_account("keyed", arrivals).values():
        yield from [("overlapped another of its key", "keyed", each.number) for each in overlapping(tries, harm)]
        latest = tries[0]
        for each in tries:
            if each.number >= latest.number:
                latest = each
            # A process that was suspended or cut off may begin a task that has since been taken from it.
            elif not any(each.pids & loss.pids and loss.began <= each.began <= loss.ended for loss in harm.losses):
                yield "ran out of order", "keyed", each.number
