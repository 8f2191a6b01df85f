"""Connects from many threads at once as a cluster's process does, and prints how many got an answer."""

import os
import sys
from concurrent.futures import ThreadPoolExecutor

import django
from django.conf import settings
from django.db import connection


def ask():
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1")
        return cursor.fetchone()[0]


def main(threads):
    settings.PACELINE = {"LEASE": 4}
    django.setup()
    from scheduled_actions.engine.cluster.connections import Watchdog
    from scheduled_actions.engine.cluster.shared_state import SharedState
    from scheduled_actions.engine.db import sessions
    from scheduled_actions.engine.jobs.claiming import new_token

    sessions.configure()
    watchdog = Watchdog(SharedState(new_token(), "test", 1), os.getppid(), None)
    watchdog.start([])
    with ThreadPoolExecutor(threads) as pool:
        answers = [pool.submit(watchdog.retry_until_connected, ask, may_give_up=False) for _ in range(threads)]
    print("answered:", sum(each.result() for each in answers))


if __name__ == "__main__":
    main(int(sys.argv[1]))
