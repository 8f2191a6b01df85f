"""python -m benchmarks.allowances postgresql|mariadb|sqlite [REQUESTS]

Two clusters work through a backlog for providers that have no `rate`, with an account and with none. Each is a stand-in
for a real API that allows REQUESTS (100) in ten seconds. The aim is under 2% refused, with 90% of the allowance used.
"""

import os
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from django.db import transaction

from benchmarks.throwaway import site

SECONDS, WINDOWS = 10, 8


def measure(size):
    from tests.site.unmetered import pull_from_each
    from tests.support.cluster import Cluster
    from tests.support.stand_ins import StandIns

    with StandIns(size, SECONDS) as server, ExitStack() as stack:
        os.environ["TEST_PROVIDER_URL"] = server.origin
        for number in range(2):
            cluster = Cluster(Path(tempfile.gettempdir()) / f"cluster-{number}.log")
            stack.callback(cluster.kill)
            cluster.wait_until_up()
        with transaction.atomic():
            keys = pull_from_each(size * (WINDOWS + 2), [None, "1"])
        time.sleep(SECONDS * WINDOWS)
    print(f"{'':14}{'account':9}{'resource':9}{'sent':>6}{'refused':>9}{'used':>8}")
    for key in keys:
        limit, refusals = server.limits[key], server.refusals[key]
        sent = limit.served.total() + refusals
        print(f"{key[0]:14}{key[1]:9}{key[2]:9}{sent:6}{refusals / sent:9.1%}{limit.share_used():8.1%}")


if __name__ == "__main__":
    with site(__doc__, rows=100) as requests:
        measure(requests)
