"""What follows on a batch of handled flights, in a cluster and under `drain` alike."""

import logging
from collections.abc import Sequence
from functools import partial

from logging_json import Logger
from pulling.models import ProviderState
from pulling.running import freshness
from pulling.running.flight import Flight, Outcome
from pulling.running.settling import settle
from scheduled_actions.engine import clock
from scheduled_actions.engine.shift import Shift
from scheduled_actions.engine.storable import as_text

log = Logger("pulling")


def land(shift: Shift, flights: Sequence[Flight]) -> None:
    # The pause comes first: a throttled pull is ready again as soon as it is settled.
    longest = {
        flight.job.queue: flight for flight in sorted((f for f in flights if f.pause), key=lambda f: f.pause or 0)
    }
    for flight in longest.values():
        shift.persist(partial(_pause, flight))
    shift.persist(partial(settle, flights))
    succeeded = [flight for flight in flights if flight.outcome is Outcome.SUCCEEDED]
    if watched := {flight.feed.dotted_path for flight in succeeded if flight.feed.stale_after}:
        shift.persist(partial(freshness.refresh, watched))
    failed = sum(flight.outcome is Outcome.FAILED for flight in flights)
    shift.count(succeeded=len(succeeded), failed=failed, waited=sum(f.sent_at - f.job.due_at for f in succeeded))


def _pause(flight: Flight) -> None:
    name, seconds, reason = flight.job.queue, flight.pause or 0, as_text(str(flight.error), length=500)
    state = ProviderState.objects.filter(name=name)
    was_paused = state.paused().exists()
    if state.pause(clock.at(clock.time() + seconds), reason) and not was_paused:
        log.event("provider.paused", "%s is paused for %g s: %s", name, seconds, reason, level=logging.WARNING)
