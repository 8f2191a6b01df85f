"""Pulls under `drain` and `advance`: one at a time, on this thread, from `pulling.testing.respond`."""

from functools import partial

from pulling.queueing import LANE
from pulling.running.boarding import Boarding
from pulling.running.flight import Flight, Outcome
from pulling.running.gate import Ask, Gate, admit
from pulling.running.handling import Handling
from pulling.running.keyring import Keyring
from pulling.running.landing import land
from pulling.testing import fetch_offline
from scheduled_actions.engine import clock
from scheduled_actions.engine.models import Job
from scheduled_actions.engine.shift import Shift


def serve(shift: Shift) -> None:
    boarding, handling = Boarding(shift), Handling(shift)
    keyrings: dict[str, Keyring] = {}
    held_back: set[str] = set()
    ready = Job.objects.ready().filter(lane=LANE).runnable_on(shift.cluster).order_by("priority", "pk")
    while shift.active and (name := ready.exclude(queue__in=held_back).values_list("queue", flat=True).first()):
        gate = Gate(name, offline=True)
        (grant,) = shift.claim_by(partial(admit, [Ask(gate, most=1)]))
        if not grant.jobs:
            held_back.add(gate.name)
            if grant.again_at and grant.again_at > clock.time():
                shift.look_again_at(grant.again_at)
            continue
        shift.worked()
        for flight in boarding.board(grant.jobs):
            try:
                _fly(flight, keyrings.setdefault(gate.name, Keyring(gate.provider)), handling)
            except BaseException:
                shift.release(flight.jobs)
                raise
            land(shift, [flight])


def _fly(flight: Flight, keyring: Keyring, handling: Handling) -> None:
    while flight.outcome in (None, Outcome.RENEW):
        if flight.outcome:
            keyring.refused(flight.fetch.credentials)
        if keyring.stale:
            keyring.renew()
            if keyring.error and keyring.error.__cause__:
                handling.shift.report(keyring.error.__cause__)
        flight.error = flight.error or keyring.error
        fetch = flight.prepare(keyring.bound)
        if not flight.error:
            fetch_offline(fetch)
        handling.handle(flight)
