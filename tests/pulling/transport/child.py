"""Pulls in a process of its own, whose limits and memory are its alone, and prints what happened as JSON."""

import json
import os
import resource
import sys
import time
from collections import Counter
from contextlib import suppress
from queue import SimpleQueue

from pulling import clients
from pulling.transport import ConnectionOptions, Fetch, Transport, most_requests


def take_descriptors(spare):
    """Take all but so many. Those left are low ones, as when the first connections have closed."""
    taken = []
    with suppress(OSError):
        while True:
            taken.append(os.open(os.devnull, os.O_RDONLY))
    for descriptor in taken[:spare]:
        os.close(descriptor)
    return taken[spare:]


def main(client, url, count, transports=1, limits=None, handler_seconds=0.0, heed_most_requests=True, spare=None):
    client_class, done, outcomes = getattr(clients, client), SimpleQueue(), Counter()
    for name, value in (limits or {}).items():
        resource.setrlimit(getattr(resource, name), (value, value))
    senders = [
        Transport(client_class, ConnectionOptions(keep_alive=600), limited=False, done=done.put, wake=lambda: None)
        for _ in range(transports)
    ]
    most, each, submitted = most_requests() if heed_most_requests else count, count // transports, 0
    taken = [] if spare is None else take_descriptors(spare)
    while outcomes.total() < count:
        # The transports take turns, so that the connections of those before are idle.
        turn = outcomes.total() // each
        while submitted < min((turn + 1) * each, outcomes.total() + most):
            senders[turn].submit([Fetch("GET", url)])
            submitted += 1
        for fetch in done.get():
            while taken:
                os.close(taken.pop())
            os.close(os.open(os.devnull, os.O_RDONLY))  # As a handler would need to.
            time.sleep(handler_seconds)
            outcomes[type(fetch.error).__name__ if fetch.error else str(len(fetch.response.content))] += 1
            fetch.response = None
            fetch.release()
    with open("/proc/self/status") as status:  # getrusage would give the parent's peak.
        peak = next(int(line.split()[1]) for line in status if line.startswith("VmHWM"))
    print(json.dumps({"outcomes": outcomes, "peak_mb": peak / 1000, "most_requests": most}))


if __name__ == "__main__":
    main(**json.loads(sys.argv[1]))
