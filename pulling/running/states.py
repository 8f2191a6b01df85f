"""Why a worker is not claiming the pulls of a provider, or of an account."""

from enum import Enum, auto
from typing import NamedTuple


class State(Enum):
    READY = auto()  # Nothing holds them back.
    EMPTY = auto()  # There are none that could be claimed.

    # The limits that all workers share.
    DISABLED = auto()
    PAUSED = auto()  # It has throttled a request.
    DOWN = auto()  # It has an outage, and the next probe or login is not due.
    RATE_LIMITED = auto()  # Its send times are booked for as far ahead as a worker looks.
    QUOTA_SPENT = auto()
    ALLOWANCE_SPENT = auto()  # Responses have said that nothing is left, counting what is in flight.
    AT_MAX_IN_FLIGHT = auto()
    LOGGING_IN = auto()  # Some worker is calling `credentials()`.
    LOCKED = auto()  # Another worker is claiming under its limits.

    # This worker's own limits.
    WINDOW_FULL = auto()
    WORKER_FULL = auto()  # The process can afford no more requests, or no more bodies in memory.
    ISOLATING = auto()  # A pull that may kill its worker is to run with no other beside it.
    LEFT_TO_PEER = auto()  # Another worker of the cluster serves this kind of work.


class Hold(NamedTuple):
    """A shared limit that holds pulls back, and when it may next have room."""

    state: State
    until: float


# In these, asking for slots before `until` is of no use.
NO_SLOTS = frozenset({State.RATE_LIMITED, State.QUOTA_SPENT})
# These may end when one of the worker's own pulls of the provider does.
ENDED_BY_RESULTS = frozenset(
    {State.WINDOW_FULL, State.WORKER_FULL, State.AT_MAX_IN_FLIGHT, State.ALLOWANCE_SPENT, State.ISOLATING}
)
