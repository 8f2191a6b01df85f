"""What an operator can do to providers, accounts, schedules, pulls, polls and runs."""

from dataclasses import replace
from typing import Any

from django.db.models import Q

from pulling.models.schedule_ref import follow_ups_of
from pulling.operating import waiting
from scheduled_actions.models import Job
from scheduled_actions.operating import verbs as actions
from scheduled_actions.operating.verbs import Verb, switches


def _hold(row: Any) -> str | None:
    return waiting.hold_on(row.feed, row.account)


def _tick(row: Any) -> str | None:
    """A tick brings a pull that waits forward, and queues no other for the same request."""
    earlier = Job.objects.filter(Q(ref=row.ref) | follow_ups_of([row.ref])).by_key()
    if not earlier.filter(plain_state=Job.State.WAITING).exists():
        return "Queued a pull for"
    return "Brought forward the waiting pull of" if len(row.templates or ()) == 1 else None


ENABLE_PROVIDER, DISABLE_PROVIDER = switches("pulling.toggle_providerstate")
RESUME = Verb(
    "resume", "End pause", "Ended the pause of", "pulling.toggle_providerstate", lambda row: row.paused or row.down
)

ENABLE_ACCOUNT, DISABLE_ACCOUNT = switches("pulling.toggle_accountstate")
RESUME_ACCOUNT = replace(RESUME, permission="pulling.toggle_accountstate")
FORGET = Verb(
    "forget_credentials",
    "Forget credentials",
    "Forgot the credentials of",
    "pulling.forget_accountstate",
    lambda row: row.usage.provider.has_credentials(),
)
REMOVE = Verb(
    "remove",
    "Remove",
    "Removed",
    "pulling.remove_accountstate",
    warning="Its schedules, polls, queued pulls, sync runs, bookmarks, kept responses, settings and credentials are "
    "deleted, and what is in flight is discarded. Its history and the rows in the site's own tables stay. "
    "To stop an account for a while, disable it.",
)

ENABLE, DISABLE = switches("pulling.toggle_scheduledpull")
TICK = Verb(
    "pull_now",
    "Pull now",
    "Queued or brought forward a pull for",
    "pulling.hasten_scheduledpull",
    lambda row: row.enabled,
    futile="the work of the last tick is not done yet",
    foresee=_tick,
    hold=_hold,
)
RESCHEDULE = Verb("reschedule", "Reschedule", "Rescheduled", "pulling.change_scheduledpull", fixed={"override": True})
RESET = replace(actions.RESET, permission="pulling.change_scheduledpull")
UNSCHEDULE = Verb(
    "cancel",
    "Cancel",
    "Cancelled",
    "pulling.delete_scheduledpull",
    lambda row: not row.is_standing,
    "A cancelled schedule is deleted. Code that schedules its key again makes a new one that is enabled. "
    "To keep one stopped, disable it.",
    fixed={"unless_standing": True},
)

HASTEN = Verb(
    "pull_now",
    "Pull now",
    "Brought forward",
    "pulling.hasten_queuedpull",
    lambda row: row.state == Job.State.WAITING,
    hold=_hold,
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
    lambda row: row.can_be_retried,
    "The request is sent again, even if it is a POST.",
    hold=_hold,
)
REPLAY = Verb(
    "replay",
    "Replay",
    "Queued a replay of",
    "pulling.replay_pull",
    lambda row: row.is_kept,
    "The kept response is handed to the feed's present code, which makes its writes again. Nothing is sent.",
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

CANCEL_RUN = Verb(
    "cancel",
    "Cancel",
    "Cancelled",
    "pulling.cancel_syncrun",
    lambda row: row.status in row.GOING,
    "A cancelled run keeps the pages that it has written, and can be retried. Runs that have merged with it end too.",
)
RETRY_RUN = Verb(
    "retry",
    "Retry",
    "Queued again",
    "pulling.retry_syncrun",
    lambda row: row.can_be_retried,
    "The run writes its rejected records with the sync's present code, and goes on from where it stopped.",
)
FORCE_RUN = Verb(
    "force",
    "Force",
    "Queued a forced run after",
    "pulling.force_syncrun",
    lambda row: row.needs_force,
    "A new run reads the whole list, and removes every row that is then missing, even if that is all of them.",
)
