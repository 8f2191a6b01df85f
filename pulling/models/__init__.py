from pulling.models.feed_state import FeedState
from pulling.models.poll_state import PollState
from pulling.models.provider_state import ProviderState
from pulling.models.pull import Pull
from pulling.models.queued_pull import QueuedPull
from pulling.models.scheduled_pull import ScheduledPull, ScheduledPullingCache
from pulling.models.tally import Statistics, Tally
from pulling.models.validator import Validator

__all__ = [
    "FeedState",
    "PollState",
    "ProviderState",
    "Pull",
    "QueuedPull",
    "ScheduledPull",
    "ScheduledPullingCache",
    "Statistics",
    "Tally",
    "Validator",
]
