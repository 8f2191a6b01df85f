"""What an operator can do to units and events."""

from scheduled_actions.operating.verbs import Verb

RETRY = Verb(
    "retry",
    "Retry",
    "Retried",
    "workflows.retry_workunit",
    lambda row: row.status == row.Status.FAILED,
    "The step or the call that failed is run again, with any effect that it has outside the database.",
)
CANCEL = Verb(
    "cancel",
    "Cancel",
    "Cancelled",
    "workflows.cancel_workunit",
    lambda row: row.status in row.OPEN,
    "A cancelled unit cannot be resumed.",
)
DISCARD = Verb("discard", "Discard", "Discarded", "workflows.discard_queuedevent", warning="No unit will get it.")
