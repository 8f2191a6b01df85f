"""What an operator can do to rows. Each verb names a queryset method, and the permission that it needs."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django.db.models import QuerySet


@dataclass(frozen=True)
class Verb:
    method: str
    label: str
    done: str
    permission: str
    suits: Callable[[Any], object] = lambda row: True  # Whether to offer it on a row. The method has the last word.
    warning: str = ""  # A verb that reruns or destroys work has one, and the admin asks about it first.

    def apply(self, rows: QuerySet[Any], **options: Any) -> int:
        """Return the number of rows that it changed."""
        return int(getattr(rows, self.method)(**options))


def switches(permission: str) -> tuple[Verb, Verb]:
    return (
        Verb("enable", "Enable", "Enabled", permission, lambda row: not row.enabled),
        Verb("disable", "Disable", "Disabled", permission, lambda row: row.enabled),
    )


ENABLE, DISABLE = switches("scheduled_actions.toggle_actioninstance")
RUN = Verb("execute", "Run now", "Queued a run of", "scheduled_actions.execute_actioninstance", lambda row: row.enabled)
CANCEL_RUNS = Verb(
    "cancel",
    "Cancel runs",
    "Cancelled the runs of",
    "scheduled_actions.cancel_execution",
    lambda row: row.has_jobs,
    "Queued runs will not start, and running ones are stopped partway. A trigger goes on firing.",
)
CANCEL = Verb(
    "cancel",
    "Cancel",
    "Cancelled",
    "scheduled_actions.cancel_execution",
    lambda row: row.status in row.LIVE,
    "A queued execution will not start, and a running one is stopped partway.",
)
