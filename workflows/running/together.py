"""Writes in one transaction the changes of several steps that made no query."""

from collections.abc import Sequence
from functools import partial

from django.db import DatabaseError

from scheduled_actions.engine import Shift, db, queue
from workflows.models import WorkUnit
from workflows.running.changes import Changes
from workflows.running.step import StepAttempt


def write_together(shift: Shift, attempts: Sequence[StepAttempt]) -> list[StepAttempt]:
    """Return those that were written. Each of the others is for the caller to write alone, or to see refused."""
    try:
        return shift.retry_until_connected(partial(_write, attempts))
    except DatabaseError:
        return []


def _write(attempts: Sequence[StepAttempt]) -> list[StepAttempt]:
    with db.transaction():
        held = queue.hold_many([attempt.job for attempt in attempts])
        # Waiting for one unit while holding others could deadlock with a caller who changes several.
        units = WorkUnit.objects.filter(pk__in=[attempt.unit.pk for attempt in attempts]).locked(skip=True)
        versions = dict(units.values_list("pk", "version"))
        ours = [each for each in attempts if each.job.id in held and versions.get(each.unit.pk) == each.unit.version]
        together = Changes()
        for attempt in ours:
            assert attempt.unwritten
            together.include(attempt.unwritten)
        together.write()
    return ours
