"""Relays PostgreSQL's notifications to the cluster's workers, on a connection and a thread of its own."""

import select
import threading
import time
from contextlib import suppress

from django.db import connection

from scheduled_actions.engine import db
from scheduled_actions.engine.cluster.shared_state import SharedState
from scheduled_actions.engine.db.portable import Subscription

FOLLOW_UP = 0.02  # The seconds after waking a worker at which to see whether it is still busy.


class Listener:
    def __init__(self, shared: SharedState) -> None:
        self.shared = shared
        self.listening = False
        self.thread = threading.Thread(target=self._run, name="paceline-listener", daemon=True)
        if db.backend().has_notifications:
            self.thread.start()

    def _run(self) -> None:
        while True:
            with suppress(Exception):  # The dispatcher polls meanwhile, and reports the outage.
                if not (subscription := db.backend().listen()):
                    connection.close()
                    return
                self.listening = True
                self.shared.dispatcher_wakeup.send()
                self._relay(subscription)
            self.listening = False
            db.discard_connection()
            time.sleep(1)

    def _relay(self, subscription: Subscription) -> None:
        poll = select.poll()
        poll.register(subscription.fileno(), select.POLLIN)
        woken: set[str] = set()
        follow_up_at = 0.0
        while True:
            if poll.poll(max(follow_up_at - time.monotonic(), 0) * 1000 if woken else None):
                for lane in subscription.read():
                    if self.shared.wake_lane(lane):
                        follow_up_at = follow_up_at if woken else time.monotonic() + FOLLOW_UP
                        woken.add(lane)
            if woken and time.monotonic() >= follow_up_at:
                # If a worker is still busy, there may be work for a further shift, which the dispatcher starts.
                if not all(map(self.shared.waiting_worker, woken)):
                    self.shared.dispatcher_wakeup.send()
                woken.clear()
