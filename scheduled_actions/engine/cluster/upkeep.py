"""A lane without jobs: what each cluster does for itself, at start and now and then, in a worker."""

import logging
import time

from logging_json import Logger
from scheduled_actions.conf import conf
from scheduled_actions.engine import lanes, membership, pruning
from scheduled_actions.engine.cluster import member
from scheduled_actions.engine.errors import Interrupted
from scheduled_actions.engine.queue import NO_JOB
from scheduled_actions.engine.shift import Shift

log = Logger(__name__)
EVERY = 15.0
PRUNE_FOR = 2.0


class UpkeepLane(lanes.Lane):
    name = "upkeep"
    borrows = True

    def serve(self, shift: Shift) -> None:
        state = member.current().board.state
        state.upkeep_at = time.monotonic() + 5  # If this fails.
        if not state.started:
            for start in membership.on_start:
                try:
                    shift.guard(NO_JOB, start, conf().HANDLER_TIMEOUT)
                except Interrupted:
                    log.event("hook.failed", "A cluster_started receiver timed out", level=logging.ERROR, exc_info=True)
            state.started = True
        if state.members_changed:
            state.members_changed = False
            try:
                for react in membership.on_change:
                    react(shift.cluster)
            except BaseException:
                state.members_changed = True
                raise
        for chore in membership.regularly:
            chore()
        began = time.monotonic()
        more = shift.persist(lambda: pruning.prune(PRUNE_FOR))
        log.event("history.pruned", "Pruned history", level=logging.DEBUG, duration=time.monotonic() - began)
        state.upkeep_at = time.monotonic() + (0 if more or state.members_changed else EVERY)
