from pulling.models.account_state import AccountState
from pulling.models.feed_state import FeedState
from pulling.models.poll_state import PollState
from pulling.models.provider_state import ProviderState
from pulling.models.pull import Pull
from pulling.models.queued_pull import QueuedPull
from pulling.models.rejected_record import RejectedRecord
from pulling.models.scheduled_pull import ScheduledPull, ScheduledPullingCache
from pulling.models.stored_response import KeptResponse, StoredResponse
from pulling.models.sync_notes import FetchedPage, UnseenRow
from pulling.models.sync_run import SyncRun
from pulling.models.sync_state import SyncState
from pulling.models.tally import Failure, Statistics, Tally
from pulling.models.traffic import Traffic
from pulling.models.validator import Validator

__all__ = [
    "AccountState",
    "Failure",
    "FeedState",
    "FetchedPage",
    "KeptResponse",
    "PollState",
    "ProviderState",
    "Pull",
    "QueuedPull",
    "RejectedRecord",
    "ScheduledPull",
    "ScheduledPullingCache",
    "Statistics",
    "StoredResponse",
    "SyncRun",
    "SyncState",
    "Tally",
    "Traffic",
    "UnseenRow",
    "Validator",
]
