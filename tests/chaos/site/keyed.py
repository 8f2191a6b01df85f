"""A task that is enqueued with a key, and tells the provider when each try begins and ends."""

import time

from scheduled_actions import Retry, task
from tests.chaos.site.witness import span

FAILS_EVERY = 7  # Such a run fails once, and must keep its key through the retry.


@task(retry=Retry(times=20, delay=0.05, max_delay=0.2))
def in_line(key, number):
    with span("keyed", number, {"X-Account": key}) as told:
        time.sleep(0.01)
    if told["seen"] == 1 and number % FAILS_EVERY == 0:
        raise ConnectionError("The first try fails.")
