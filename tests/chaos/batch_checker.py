"""Holds the guarantees about one batch against its members' own rows and the site's books."""

import json
from collections import Counter


def check_batch(status, counts, pulls, ends, calls):
    """Yield each breach. `pulls` were asked for; a cancelled one is not in `ends`. `calls` are what `then` wrote."""
    ended = Counter(ends)
    succeeded = ended["pull succeeded"] + ended["task completed"]
    failed = ended["pull failed"] + ended["task failed"] + ended["task lost"] + ended["task timed_out"]
    members = pulls + sum(end.startswith("task") for end in ends)
    if status == "running" or ended["task queued"] or ended["task running"]:
        yield "lost or stuck"
    elif counts != [0, succeeded, failed, members - succeeded - failed]:
        yield "does not add up"
    if len(calls) > 1:
        yield "written twice"
    elif status == "cancelled" and calls:
        yield "called back after a cancel"
    elif status == "completed" and not calls:
        yield "never called back"
    elif calls and json.loads(calls[0].removeprefix("then ")) != [counts, len(ends), 0]:
        yield "called back before its last member"
