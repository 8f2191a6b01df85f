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
    "A cancelled unit cannot go on from where it is. It can only be restarted from its first step.",
)
RESTART = Verb(
    "restart",
    "Restart",
    "Restarted",
    "workflows.restart_workunit",
    lambda row: row.status in row.ENDED,
    "The unit begins again at its first step, with its fields as they are now. Whatever its steps did, they do again.",
)
DISCARD = Verb("discard", "Discard", "Discarded", "workflows.discard_queuedevent", warning="No unit will get it.")
