"""Tells clusters that there is work. They also poll, so a message that is lost only delays it."""

from collections.abc import Callable
from functools import cache

from django.db import DEFAULT_DB_ALIAS, connections

from scheduled_actions.engine.db import backend, django_internals

DISPATCHER = ""  # In place of a lane's name: something new is waiting for its time.

wake_own_workers: Callable[[str], object] | None = None  # Set in a cluster's processes.
serving: str | None = None  # The lane that this worker serves; it finds that lane's new jobs by itself.


def wake(lane: str) -> None:
    """Wake a lane's workers once the current transaction has committed.

    A NOTIFY inside the transaction would hold a lock of the whole server through the caller's commit.
    """
    connection = connections[DEFAULT_DB_ALIAS]
    if not (wake_own_workers or backend().has_notifications):
        return
    if not (connection.in_atomic_block or connection.get_autocommit()):
        return  # Django has no commit hooks for a transaction that the caller manages by hand.
    send = _sender(lane)
    if not django_internals.is_recent_commit_hook(connection, send):
        connection.on_commit(send, robust=True)


def can_notify_inline() -> bool:
    """Say whether an insert should carry its own notification in place of `wake`, which saves a round trip."""
    return not wake_own_workers and not connections[DEFAULT_DB_ALIAS].in_atomic_block


@cache
def _sender(lane: str) -> Callable[[], None]:
    def send() -> None:
        if wake_own_workers:
            wake_own_workers(lane)
        if lane != serving:
            backend().notify(lane)

    return send
