"""What an operator can do to providers, schedules, pulls and polls."""

from scheduled_actions.models import Job
from scheduled_actions.operating.verbs import Verb, switches

ENABLE_PROVIDER, DISABLE_PROVIDER = switches("pulling.toggle_providerstate")
RESUME = Verb("resume", "End pause", "Ended the pause of", "pulling.toggle_providerstate", lambda row: row.paused)

ENABLE, DISABLE = switches("pulling.toggle_scheduledpull")
TICK = Verb("pull_now", "Pull now", "Queued a pull for", "pulling.hasten_scheduledpull", lambda row: row.enabled)
RESCHEDULE = Verb("reschedule", "Reschedule", "Rescheduled", "pulling.change_scheduledpull")
UNSCHEDULE = Verb(
    "cancel",
    "Cancel",
    "Cancelled",
    "pulling.delete_scheduledpull",
    warning="A cancelled schedule is deleted, and only code can make it again. To stop one for a while, disable it.",
)

HASTEN = Verb(
    "pull_now", "Pull now", "Brought forward", "pulling.hasten_queuedpull", lambda row: row.state == Job.State.WAITING
)
CANCEL_PULL = Verb(
    "cancel",
    "Cancel",
    "Cancelled",
    "pulling.cancel_queuedpull",
    lambda row: not row.cancelled,
    "A pull that waits will not be sent, and one in flight gets no further try.",
)
RETRY = Verb(
    "retry",
    "Retry",
    "Queued again",
    "pulling.retry_pull",
    lambda row: row.payload,
    "The request is sent again, even if it is a POST or has been retried before.",
)

POLL_NOW = Verb(
    "poll_now",
    "Poll now",
    "Brought forward",
    "pulling.hasten_pollstate",
    lambda row: row.status == row.Status.POLLING and row.stage == row.Stage.WAITING,
)
CANCEL_POLL = Verb(
    "cancel",
    "Cancel",
    "Cancelled",
    "pulling.cancel_pollstate",
    lambda row: row.status == row.Status.POLLING,
    "A cancelled poll runs no callback, and cannot be resumed.",
)
