"""Holds the guarantees about syncs against the site's books and the provider's products."""

from collections import Counter

from tests.chaos.checker import KILLED_OFTEN

COUNTS = ("pages", "created", "updated", "removed")
WATCHED = "WatchedProducts"  # Only this sync writes in the books what it has created and updated.
OUTRUN = "more than half"  # While a run was held up, most of its shop's products were replaced.


def check_syncs(entries, runs, rows, live):
    """Yield a (breach, kind, number) for each. `rows` and `live` are sets of (number, shop, version)."""
    for number in sorted({number for number, _, _ in rows ^ live}):
        yield "differs from the provider's", "product", number
    living = {number for number, _, _ in live}
    changes = Counter((number, what) for kind, number, what in entries if kind == "product")
    for (number, what), times in changes.items():
        if what == "removed" and number in living:
            yield "removed while it was live", "product", number
        if times > 1:
            yield "written twice", "product", number
    written = Counter(what.split()[0] for kind, _, what in entries if kind in ("page", "product"))
    for name in COUNTS:
        in_the_books = [run for run in runs if name in ("pages", "removed") or run["sync"].endswith(WATCHED)]
        if excess := sum(run[name] for run in in_the_books) - written[name]:
            yield "does not add up", name, excess
    if excess := sum(run["created"] - run["removed"] for run in runs) - len(rows):
        yield "does not add up", "rows", excess
    for run in runs:
        if run["status"] in ("queued", "running"):
            yield "lost or stuck", "run", run["id"]
        elif run["status"] != "completed" and not any(cause in run["error"] for cause in (KILLED_OFTEN, OUTRUN)):
            yield "failed for a cause not its own", "run", run["id"]
