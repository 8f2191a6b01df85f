"""Knows the standing rows: those that `cluster_started` receivers set up, and so would bring back."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime

from django.db.models import Exists, OuterRef, Q

from scheduled_actions.engine import Cluster, clock

_is_starting = ContextVar("paceline_is_starting", default=False)


@contextmanager
def starting() -> Iterator[None]:
    token = _is_starting.set(True)
    try:
        yield
    finally:
        _is_starting.reset(token)


def mark() -> dict[str, datetime]:
    """Return the values to store in a row that code is setting up. Outside a start there are none."""
    return {"set_up_at": clock.now()} if _is_starting.get() else {}


def condition() -> Q:
    """Match the marked rows, but for those that a cluster has since started without."""
    return Q(~Exists(Cluster.objects.filter(started_at__gt=OuterRef("set_up_at"))), set_up_at__isnull=False)
