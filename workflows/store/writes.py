"""Gathers the writes of one transaction, so that a store can make them in few statements."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from django.db.models import Model

from scheduled_actions.engine import ClaimedJob, bulk
from workflows.models import WorkUnit

Names = tuple[str, ...]
READ_VERSION = "read_version"  # In an update: the version that the unit must still have.


class Written(NamedTuple):
    claimed_ids: Sequence[int] = ()  # Of the jobs that were inserted with a claim, in the order of their inserts.
    watched: Collection[int] = ()  # The ids of the updated units that another unit has waited for.


class Writes:
    """Writes, grouped by model and by the names of their fields.

    They may all be made by one statement, so no row may be written twice. Models' defaults are not applied.
    """

    def __init__(self) -> None:
        self.finished: list[ClaimedJob] = []
        self.deletes: dict[tuple[type[Model], str], list[int]] = defaultdict(list)
        self.inserts: dict[tuple[type[Model], Names], list[bulk.Values]] = defaultdict(list)
        self.updates: dict[Names, list[bulk.Values]] = defaultdict(list)

    def __bool__(self) -> bool:
        return bool(self.finished or self.updates or self.deletes or self.inserts)

    @property
    def fenced(self) -> int:
        """How many of the writes hold only while a job keeps its claim, or a unit its version."""
        return len(self.finished) + sum(map(len, self.updates.values()))

    def include(self, other: "Writes") -> None:
        self.finished += other.finished
        for column, values in other.deletes.items():
            self.deletes[column] += values
        for shape, rows in other.inserts.items():
            self.inserts[shape] += rows
        for names, rows in other.updates.items():
            self.updates[names] += rows

    def finish(self, job: ClaimedJob) -> None:
        self.finished.append(job)

    def delete(self, model: type[Model], column: str, value: int) -> None:
        self.deletes[model, column].append(value)

    def insert(self, model: type[Model], row: bulk.Values) -> None:
        self.inserts[model, tuple(row)].append(row)

    def update(self, unit: WorkUnit, values: bulk.Values) -> None:
        self.updates[tuple(values)].append({"id": unit.pk, READ_VERSION: unit.version, **values})
