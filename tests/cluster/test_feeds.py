"""Batches, replays and streams in real clusters."""

import gzip
import os
from pathlib import Path

import pytest

from pulling.clients.conformance.servers import Raw
from pulling.models import Pull
from tests.cluster.helpers import until_the_queue_is_empty
from tests.site.feeds import Batched, Streamed
from tests.site.marks import marks
from tests.site.models import Write
from tests.support.cluster import wait_for

MEGABYTES = int(os.environ.get("TEST_STREAM_MEGABYTES", 220))


def test_only_the_responses_at_fault_fail_and_a_replay_mends_one(start_cluster, server):
    names = ["a", "raise", "b", "hang", "c"]
    server.answers |= {f"/{name}": "ok" for name in names}
    Batched.pull_many(names)
    start_cluster(paceline={"HANDLER_THREADS": 1, "STOP_GRACE": 0.2})
    until_the_queue_is_empty()
    failed = Pull.objects.filter(status="failed")
    assert sorted(pull.url.rpartition("/")[2] for pull in failed.all()) == ["hang", "raise"]
    sent = len(server.received)
    assert failed.replay() == 1
    wait_for(lambda: failed.count() == 1)
    assert sorted(Write.objects.values_list("name", flat=True)) == ["a", "b", "c", "raise"]
    assert len(server.received) == sent


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="needs Linux's /proc")
@pytest.mark.parametrize(("client", "coding"), [("RequestsClient", "gzip"), ("CurlClient", "identity")])
def test_a_stream_takes_little_memory_and_a_kill_leaves_no_file(start_cluster, server, tmp_path, client, coding):
    megabyte = (b"x" * 999 + b"\n") * 1000
    piece = gzip.compress(megabyte) if coding == "gzip" else megabyte

    def send(connection):
        head = f"HTTP/1.1 200 OK\r\nContent-Encoding: {coding}\r\nContent-Length: {len(piece) * MEGABYTES}\r\n\r\n"
        connection.sendall(head.encode())
        for _ in range(MEGABYTES):
            connection.sendall(piece)

    server.answers["/export"] = Raw(send)
    Streamed.pull("/export")
    (folder := tmp_path / "spool").mkdir()
    cluster = start_cluster(env={"TMPDIR": str(folder), "TEST_CLIENT": f"pulling.clients.{client}"})
    [seen] = wait_for(lambda: marks("streamed"))
    assert (seen.lines, seen.size) == (MEGABYTES * 1000, MEGABYTES * 10**6)
    peak = int(Path(f"/proc/{seen.pid}/status").read_text().partition("VmHWM:")[2].split()[0])
    print(f"The worker's peak was {peak} kB.")
    assert peak < 200_000
    cluster.kill()
    assert sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) < 10**6
