"""Log lines with a timestamp, a level, a logger, a message, three bound fields and two of the call's own."""

import json
import os
import time

from benchmarks.common import SCRATCH


def write(peer, n):
    """Time lines written to the null device, then point the same stream at a file to see what one holds."""
    with open(os.devnull, "w") as stream, open(SCRATCH / "lines", "w+") as sample:
        log = peer.logger(stream, {"component": "scores", "provider": "enet", "match": 7001})
        began = time.time()
        for minute in range(n):
            log(minute)
        seconds = time.time() - began
        os.dup2(sample.fileno(), stream.fileno())
        log(4141)
        sample.seek(0)
        return seconds, sample.read()


def logging(peer, n):
    seconds, line = write(peer, n)
    expected = ("timestamp", "info", "feeds.live", "goal scored", "scores", "enet", "7001", "ajax", "4141")
    assert json.loads(line), line
    assert all(part in line.lower() for part in expected), line
    return {"per_s": n / seconds, "seconds": seconds}


def silent(peer, n):
    """Time calls below the logger's level."""
    seconds, line = write(peer, n)
    assert not line, line
    return {"call_ns": seconds / n * 1e9}
