"""Times, on the provider's clock, how soon the work of a killed worker or cluster is running again."""

import time

from tests.chaos.fleet import LEASE
from tests.support.cluster import wait_for

LIMITS = {"worker": 2, "cluster": LEASE + 5}
WORK = {"retried": {"seconds": 60}, "written": {"what": "slow"}}


def measure(faults, orders, provider, rounds):
    """Return the seconds that each recovery took, for a worker and for a cluster on another machine."""

    def once(kind, kill):
        number = orders.place([kind], **WORK[kind])
        pid = wait_for(lambda: provider.sightings(kind, number))[0].pid
        killed_at = time.time()
        kill(pid)
        return wait_for(lambda: provider.sightings(kind, number)[1:])[0].at - killed_at

    def kill_cluster(pid):
        faults.kill_all_of(faults.fleet.owner(pid))

    return {
        "worker": [once(kind, faults.kill) for kind in [*WORK] * rounds],
        "cluster": [once(kind, kill_cluster) for kind in [*WORK][:rounds]],
    }
