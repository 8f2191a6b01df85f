"""A job that the site has queued and not yet committed holds up no verb of the queue."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from django.db import connection, connections
from django.db.transaction import atomic

from scheduled_actions.engine import Claimant, Job, claiming, queue
from tests.support.vendors import needs_row_locks

pytestmark = [needs_row_locks, pytest.mark.django_db(transaction=True)]

VERBS = {
    "finish": queue.finish,
    "requeue": lambda jobs: queue.requeue(*jobs),
    "release": queue.release,
    "cancel": lambda jobs: queue.cancel(Job.objects.filter(lane="internal")),
    "release_claim": lambda jobs: queue.release_claim(jobs[0].claim),
}


def enqueue(count):
    queue.enqueue("internal", [{"code": "any"}] * count)


@pytest.mark.parametrize("count", [1, 2, 5, 40, 300])
@pytest.mark.parametrize("verb", VERBS)
def test_nothing_waits_for_an_uncommitted_job(verb, count):
    def work():
        try:
            VERBS[verb](claiming.claim(Claimant("internal", 1, 1, 1), count))
        finally:
            connections.close_all()

    enqueue(count)
    if connection.vendor == "mysql":
        connection.cursor().execute("ANALYZE TABLE scheduled_actions_job")
    with ThreadPoolExecutor() as pool, atomic():
        enqueue(1)
        pool.submit(work).result(timeout=10)
    assert Job.objects.running().exclude(cancelled=True).count() == 0
