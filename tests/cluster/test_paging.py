"""A schedule whose handler pages, in a real cluster."""

from pulling.models import QueuedPull, ScheduledPull
from tests.site.feeds import Paged
from tests.support.cluster import wait_for


def test_a_schedule_has_one_chain_of_pages_at_a_time_and_a_cancel_ends_it(start_cluster, server):
    server.answers["/a"] = lambda request: {"next": f"/a?page={int(request.params['page']) + 1}"}
    Paged.schedule("k", "/a?page=1", every=0.1)
    start_cluster()
    wait_for(lambda: len(server.received) > 20 and ScheduledPull.objects.get().fired > 10)

    ScheduledPull.objects.cancel()

    wait_for(lambda: not QueuedPull.objects.exists())
    pages = [int(request.params["page"]) for request in server.received]
    assert pages == list(range(1, len(pages) + 1))
