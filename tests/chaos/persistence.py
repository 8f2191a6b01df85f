import time
from contextlib import suppress

from django.db import Error

from scheduled_actions.engine import db


def persist(work):
    """Use the database, which may have just been restarted or have dropped us."""
    for _ in range(1200):
        with suppress(Error):
            return work()
        db.discard_connection()
        time.sleep(0.05)
    return work()
