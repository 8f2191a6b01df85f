"""What a store does."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from workflows.models import WorkUnit
from workflows.store.writes import Writes, Written


class InboxPage(NamedTuple):
    rows: Sequence[tuple[int, str, str]]  # Each message's job id, payload and log context, oldest first.
    steps_are_ready: bool  # Some step's job is waiting to be claimed.


class Store(Protocol):
    def insert_unit(self, unit: WorkUnit, code: str) -> bool:
        """Save a new unit, with a job of this code for its first step. Return False if its key is taken."""

    def units(self, ids: Sequence[int]) -> dict[int, WorkUnit]:
        """Read those of these units that exist, without locking them."""

    def waiting_now(self, channel: int) -> dict[int, int]:
        """Return the version of each unit that waits on a channel, which tells this pause from its later ones."""

    def lock_inbox(self, limit: int) -> AbstractContextManager[InboxPage]:
        """Give the oldest messages, in a transaction that holds the matching lock if there are any."""

    def waiters(self, after: Mapping[int, int], limit: int) -> dict[int, list[int]]:
        """For each channel, list the lowest ids above the given one of units that wait on it. Call in `lock_inbox`."""

    def lock_paused(self, ids: Collection[int], with_state: bool) -> list[tuple[WorkUnit, bool]]:
        """Lock those of these units that are paused and that nobody else has locked. Call it in `lock_inbox`.

        With each, say whether an event is queued on any of its channels.
        """

    def write(self, writes: Writes) -> Written:
        """Make the writes in the open transaction.

        Raise `ClaimLost`, which must undo the transaction, if a job's claim is lost or a unit has a newer version.
        """

    def write_last(self, writes: Writes) -> Written:
        """Do as `write` does, as the transaction's last act. It may commit too, and then reports nothing."""
