"""Tells clusters that there is work. Polling is the truth; this only makes it prompt."""

from collections.abc import Callable
from functools import cache

from django.db import DEFAULT_DB_ALIAS, connections

from scheduled_actions.engine import sql
from scheduled_actions.engine.statements import on_postgresql

DISPATCHER = ""  # In place of a lane's name: something new is waiting for its time.

rouse_here: Callable[[str], object] | None = None  # Set in a cluster's processes.
serving: str | None = None  # The lane that this worker serves; it finds that lane's new jobs by itself.


def wake(lane: str) -> None:
    """Wake a lane's workers once the current transaction has committed.

    A NOTIFY inside the transaction would hold a lock of the whole server through the caller's commit.
    """
    connection = connections[DEFAULT_DB_ALIAS]
    if not (rouse_here or on_postgresql()) or not (connection.in_atomic_block or connection.get_autocommit()):
        return
    send = _sender(lane)
    if not any(callback is send for _, callback, _ in connection.run_on_commit[-8:]):
        connection.on_commit(send, robust=True)


def can_notify_inline() -> bool:
    """Say whether an insert on PostgreSQL should carry its own NOTIFY, which under autocommit saves a round trip."""
    return not rouse_here and not connections[DEFAULT_DB_ALIAS].in_atomic_block


@cache
def _sender(lane: str) -> Callable[[], None]:
    def send() -> None:
        if rouse_here:
            rouse_here(lane)
        if lane != serving and on_postgresql():
            sql.notify(lane=lane)

    return send
