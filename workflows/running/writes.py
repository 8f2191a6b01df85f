"""Gathers the writes of one transaction, so that PostgreSQL gets them as one statement."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cache
from typing import Any

from django.db.models import Model

from scheduled_actions.engine import bulk, queue, statements
from scheduled_actions.engine.errors import ClaimLost
from scheduled_actions.engine.queue import Claimed
from scheduled_actions.engine.statements import Call, Statement, array, on_postgresql
from workflows import sql
from workflows.models import WorkUnit

Names = tuple[str, ...]


class Writes:
    """No row may be written twice, and an insert must give every column that has no default in the database."""

    def __init__(self) -> None:
        self._finished: list[Claimed] = []
        self._deletes: dict[tuple[type[Model], str], list[int]] = defaultdict(list)
        self._inserts: dict[tuple[type[Model], Names], list[bulk.Values]] = defaultdict(list)
        self._updates: dict[Names, list[bulk.Values]] = defaultdict(list)
        self.claimed_ids: list[int] = []  # Once sent: of the jobs that were inserted with a claim, in order.
        self.watched: set[int] = set()  # Once sent: the updated units that another has waited for.

    def finish(self, job: Claimed) -> None:
        self._finished.append(job)

    def delete(self, model: type[Model], column: str, value: int) -> None:
        self._deletes[model, column].append(value)

    def insert(self, model: type[Model], row: bulk.Values) -> None:
        self._inserts[model, tuple(row)].append(row)

    def update(self, unit: WorkUnit, values: bulk.Values) -> None:
        self._updates[tuple(values)].append({"id": unit.pk, "was": unit.turn, **values})

    def send(self, *, last: bool = False) -> None:
        """Write it all, in the open transaction. Raise `ClaimLost` if a claim is lost or a unit has moved on.

        `last` says that the transaction ends with this, and that the caller wants nothing read back.
        """
        expected = len(self._finished) + sum(map(len, self._updates.values()))
        if not (expected or self._deletes or self._inserts):
            return
        if last and on_postgresql():
            statements.run_strictly(self._call(expected), ending=statements.early_commit())
        elif (self._send_at_once() if on_postgresql() else self._send_in_turn()) != expected:
            raise ClaimLost

    def _call(self, expected: int | None = None) -> Call:
        values: bulk.Values = queue.fences(self._finished) if self._finished else {}
        values |= {f"d{n}": array(ids) for n, ids in enumerate(self._deletes.values())}
        values |= {f"i{n}": bulk.dumps(rows) for n, rows in enumerate(self._inserts.values())}
        for n, updates in enumerate(self._updates.values()):
            # Without the ids, a plan made while the table was small would read all of it.
            values |= {f"u{n}": bulk.dumps(updates), f"k{n}": array(row["id"] for row in updates)}
        shape = tuple(self._deletes), tuple(self._inserts), tuple(self._updates), bool(self._finished)
        return _statement(*shape, expected is not None).given(expected=expected, **values)

    def _send_at_once(self) -> int:
        rows = statements.run(self._call())
        self.claimed_ids = sorted(pk for kind, pk in rows if kind == "inserted")
        self.watched = {pk for kind, pk in rows if kind == "watched"}
        return len(rows) - len(self.claimed_ids)

    def _send_in_turn(self) -> int:
        held = len(queue.finish(self._finished)) if self._finished else 0
        for rows in self._updates.values():
            turns = {row["id"]: row.pop("was") for row in rows}
            found = WorkUnit.objects.filter(pk__in=turns).order_by("pk").locked().values_list("pk", "turn", "watched")
            held += sum(turn == turns[pk] for pk, turn, _ in found)
            self.watched |= {pk for pk, _, watched in found if watched}
            bulk.update(WorkUnit, rows)
        for (model, column), ids in self._deletes.items():
            bulk.delete(model._base_manager.filter(**{f"{column}__in": ids}))
        for (model, names), rows in self._inserts.items():
            ids = bulk.insert(model, rows)
            self.claimed_ids += ids if "claim" in names else []
        return held


@cache
def _statement(
    deletes: Iterable[Any], inserts: Iterable[Any], updates: Iterable[Names], finishes: bool, strict: bool
) -> Statement:
    return sql.writes(
        [(model._meta.db_table, column) for model, column in deletes],
        [(model._meta.db_table, bulk.column_types(model, names)) for model, names in inserts],
        [{"id": "bigint", "was": "bigint"} | bulk.column_types(WorkUnit, names) for names in updates],
        finishes,
        strict,
    )
