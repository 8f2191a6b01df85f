"""What an operator can do to rows. Each verb names a queryset method, and the permission that it needs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from django.db.models import QuerySet

FIRST_FEW = 10


@dataclass(frozen=True)
class Verb:
    method: str
    label: str
    done: str
    permission: str
    suits: Callable[[Any], object] = lambda row: True  # Whether to offer it on a row. The method has the last word.
    warning: str = ""  # A verb that reruns or destroys work has one, and the admin asks about it first.
    fixed: dict[str, Any] = field(default_factory=dict, hash=False)  # Options that the method is always given.
    futile: str = ""  # Why it may queue nothing for a row that it suits.
    hold: Callable[[Any], str | None] = lambda row: None  # What the work that it queues for a row has to wait for.
    foresee: Callable[[Any], str | None] = lambda row: None  # More exact words than `done`, for a row as it is before.
    sequel: Callable[[Any], str | None] = lambda row: None  # A sentence on what it made, for a row as it is after.

    def done_to(self, rows: Sequence[Any]) -> str:
        """Return the words for what it is about to do to these rows, which are exact if they are few and alike."""
        foreseen = set(map(self.foresee, rows)) if len(rows) <= FIRST_FEW else set()
        return (foreseen.pop() if len(foreseen) == 1 else None) or self.done

    def declining(self, what: object, rows: Sequence[Any]) -> str:
        """Say why it changed none of these rows."""
        if self.futile and all(map(self.suits, rows)):
            return f"Nothing was queued for {what}: {self.futile}."
        return f"“{self.label}” does not apply to {what} now."

    def holds(self, rows: Sequence[Any]) -> list[str]:
        """Say what holds back the work that it has queued for the first of these rows."""
        return [f"It waits for {hold}" for hold in dict.fromkeys(map(self.hold, rows[:FIRST_FEW])) if hold]

    def apply(self, rows: QuerySet[Any], **options: Any) -> int:
        """Return the number of rows that it changed."""
        return int(getattr(rows, self.method)(**self.fixed, **options))


def switches(permission: str) -> tuple[Verb, Verb]:
    return (
        Verb("enable", "Enable", "Enabled", permission, lambda row: not row.enabled),
        Verb("disable", "Disable", "Disabled", permission, lambda row: row.enabled),
    )


ENABLE, DISABLE = switches("scheduled_actions.toggle_actioninstance")
RUN = Verb(
    "execute",
    "Run now",
    "Queued a run of",
    "scheduled_actions.execute_actioninstance",
    lambda row: row.enabled,
    futile="a run with the same parameters is queued or running, so the new one was skipped",
)
RESET = Verb(
    "reset",
    "Reset to code",
    "Gave back to the code",
    "scheduled_actions.change_actioninstance",
    lambda row: row.overridden,
    "What operators have set is replaced by what the code gives. One that is disabled stays so.",
)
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
RETRY = Verb(
    "retry",
    "Retry",
    "Queued again",
    "scheduled_actions.retry_execution",
    lambda row: row.can_be_retried,
    "A new execution runs the present code from its beginning, with the same parameters and for the same slot.",
    sequel=lambda row: row.retried_as and f"The retry of #{row.pk} is execution #{row.retried_as}.",
)
