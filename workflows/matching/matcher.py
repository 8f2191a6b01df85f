"""Runs passes of matching for one worker."""

import logging
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from logging_json import Logger
from scheduled_actions.engine import Claimant, ClaimedJob, Shift, db
from workflows import inbox
from workflows.matching.delivery import Delivery
from workflows.matching.resumer import Resumer
from workflows.models import WorkUnit
from workflows.store import store

log = Logger("workflows")
MESSAGES_AT_ONCE = 200


class Matched(NamedTuple):
    progressed: bool  # At least one message was dealt with.
    claimed: Sequence[tuple[ClaimedJob, WorkUnit]] = ()  # Steps of resumed units, for this worker to run.


class _Pass(NamedTuple):
    progressed: bool
    resumer: Resumer


class Matcher:
    def __init__(self) -> None:
        # How many messages the last pass had to leave at the front of the inbox. The next reads that many more, or
        # enough of them would hide all the messages behind.
        self._deferred = 0
        self._last_read: int | None = None  # The id of the last message that the latest pass read.

    def match(self, shift: Shift, most_claims: int) -> Matched:
        """Match the oldest messages, and claim the steps of up to `most_claims` of the units that this resumes."""
        if not (done := shift.claim_by(partial(self._try_a_pass, shift, most_claims))):
            return Matched(progressed=False)
        if done.progressed:
            shift.note_progress()
        done.resumer.log()
        return Matched(done.progressed, done.resumer.claimed)

    def _try_a_pass(self, shift: Shift, most_claims: int, who: Claimant) -> _Pass | None:
        try:
            return self._pass(MESSAGES_AT_ONCE, most_claims, who)
        except Exception as error:
            if db.is_transient(error):
                raise
            text = "A pass of matching failed, so its messages are tried one by one"
            log.event("matching.retried", text, level=logging.WARNING, exc_info=error)
        self._postpone_the_failing_message(who)
        shift.note_progress()
        return None

    def _postpone_the_failing_message(self, who: Claimant) -> None:
        """Match one message at a time until one fails. Left in the inbox, it would fail every pass."""
        count, self._deferred = MESSAGES_AT_ONCE + self._deferred, 0
        try:
            while count and (done := self._pass(1, 0, who)):
                done.resumer.log()
                count -= 1
        except Exception as error:
            if db.is_transient(error) or (pk := self._last_read) is None:
                raise
            text = "Job #%s cannot be matched, and is put off"
            log.event("mail.failed", text, pk, level=logging.ERROR, exc_info=error)
            inbox.postpone(pk)

    def _pass(self, count: int, most_claims: int, who: Claimant) -> _Pass | None:
        """Match `count` new messages in one transaction. Return None if the inbox is empty."""
        self._last_read = None
        with store.lock_inbox(count + self._deferred) as (rows, steps_are_ready):
            if not rows:
                self._deferred = 0
                return None
            self._last_read = rows[-1][0]
            # Claiming a resumed unit's step here would let it overtake the steps that are in the queue already.
            resumer = Resumer(who, 0 if steps_are_ready else most_claims)
            deferred = Delivery([inbox.Message.read(*row) for row in rows], resumer).run()
        self._deferred = deferred
        return _Pass(deferred < len(rows), resumer)
