"""Says why the database will not take an operator's change."""

from contextlib import suppress

from django.db import Error

from scheduled_actions.engine import db
from scheduled_actions.models import Execution

NAMED = 5


def explain(error: BaseException) -> str | None:
    """Return None unless the database is at fault, and only for now."""
    if not db.is_transient(error):
        return None
    if not db.backend().is_busy(error):
        return "The database cannot be used just now. Try again shortly."
    running = []
    with suppress(Error):
        running = list(Execution.objects.live_now().filter(status=Execution.Status.RUNNING).only("pk")[:NAMED])
    return (
        "SQLite lets one transaction write at a time, and another is keeping its own open. Nothing can be changed, "
        "or cancelled, until that ends. An action's ends with its timeout, or if its worker is killed."
    ) + (f" Running now: {', '.join(map(str, running))}." if running else "")
