"""Relays PostgreSQL's notifications to the cluster's workers, on a connection and a thread of its own."""

import select
import threading
import time
from contextlib import suppress
from typing import Any

from django.db import connection

from scheduled_actions.engine import db, sql
from scheduled_actions.engine.cluster.board import Board

FOLLOW_UP = 0.02


class Listener:
    def __init__(self, board: Board) -> None:
        self.board = board
        self.listening = False
        if connection.vendor == "postgresql":
            threading.Thread(target=self._run, name="paceline-listener", daemon=True).start()

    def _run(self) -> None:
        while True:
            with suppress(Exception):  # The dispatcher polls meanwhile, and reports the outage.
                if not sql.listen():
                    connection.close()
                    return
                self.listening = True
                self.board.dispatcher_bell.ring()
                self._relay(connection.connection)
            self.listening = False
            db.discard_connection()
            time.sleep(1)

    def _relay(self, raw: Any) -> None:
        poll = select.poll()
        poll.register(raw.fileno(), select.POLLIN)
        roused: set[str] = set()
        follow_up_at = 0.0
        while True:
            if poll.poll(max(follow_up_at - time.monotonic(), 0) * 1000 if roused else None):
                for lane in _notified(raw):
                    if self.board.rouse(lane):
                        follow_up_at = follow_up_at if roused else time.monotonic() + FOLLOW_UP
                        roused.add(lane)
            if roused and time.monotonic() >= follow_up_at:
                # A worker that is still busy may have left work for another.
                if not all(map(self.board.resting, roused)):
                    self.board.dispatcher_bell.ring()
                roused.clear()


def _notified(raw: Any) -> set[str]:
    if hasattr(raw, "pgconn"):
        raw.pgconn.consume_input()
        return {notice.extra.decode() for notice in iter(raw.pgconn.notifies, None)}
    raw.poll()  # psycopg2
    return {raw.notifies.pop().payload for _ in range(len(raw.notifies))}
