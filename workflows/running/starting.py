"""Stores new units, each with the job of its first step."""

from collections.abc import Iterable, Sequence

from django.db import DEFAULT_DB_ALIAS, IntegrityError, connection
from django.db.models import Model
from django.db.transaction import atomic

from logging_json.context import dump_context
from scheduled_actions.engine import bulk, clock, queue, storable
from workflows import signals, state
from workflows.events import as_list
from workflows.jobs import LANE, STEPS, step_code
from workflows.models.work_unit import WorkUnit, subject_columns
from workflows.running import signalling
from workflows.store import store
from workflows.work import FIRST_STEP, Work, works

CHUNK = 500
COLUMNS = [field.attname for field in WorkUnit._meta.concrete_fields if not field.primary_key]


def start(work: Work, id: object, subject: Model | None) -> WorkUnit:
    return _store(_new_unit(work, id, subject, dump_context()))


def start_many(
    given: Iterable[Work], ids: Iterable[object] | None, subjects: Iterable[Model | None] | None
) -> list[WorkUnit]:
    given, context = as_list(given, "works"), dump_context()
    arguments = zip(given, as_list(ids, "ids", len(given)), as_list(subjects, "subjects", len(given)), strict=True)
    if not (units := [_new_unit(*each, context) for each in arguments]):
        return []
    with atomic():
        return [unit for first in range(0, len(units), CHUNK) for unit in _store_chunk(units[first : first + CHUNK])]


def _new_unit(work: Work, id: object, subject: Model | None, context: str) -> WorkUnit:
    if not isinstance(work, Work):
        raise ValueError(f"work must be an instance of a Work class, not {work!r:.60}.")
    cls, now = type(work), clock.now()
    if cls.start is Work.start:
        raise ValueError(f"{cls.__name__} needs a start() method.")
    return WorkUnit(
        name=cls._dotted_path,
        key=None if id is None else storable.check_name(id, "id"),
        step=FIRST_STEP,
        needs=FIRST_STEP,
        state=state.dump(work),
        context=context,
        started_at=now,
        changed_at=now,
        **({} if subject is None else subject_columns(subject)),
    )


def _store(unit: WorkUnit) -> WorkUnit:
    """Return the unit, or else the one that has its key already."""
    insert = _insert_and_signal if signals.unit_started.has_listeners(works.find(unit.name)) else _insert
    while not insert(unit):
        if first := _first_with(unit.key):  # If that one has just been pruned, the key is free again.
            return _in_place_of(unit, first)
    return unit


def _store_chunk(units: Sequence[WorkUnit]) -> list[WorkUnit]:
    keys = {unit.key for unit in units if unit.key is not None}
    by_key = {unit.key: unit for unit in WorkUnit.objects.filter(key__in=keys)}
    stored = [unit if unit.key is None else _in_place_of(unit, by_key.setdefault(unit.key, unit)) for unit in units]
    new = [unit for unit, kept in zip(units, stored, strict=True) if kept is unit]
    try:
        with atomic():
            ids = bulk.insert(WorkUnit, [{name: getattr(unit, name) for name in COLUMNS} for unit in new])
    except IntegrityError:  # Another transaction has taken one of the keys meanwhile.
        return [_store(unit) for unit in units]
    for unit, pk in zip(new, ids, strict=True):
        unit.pk, unit._state.adding, unit._state.db = pk, False, DEFAULT_DB_ALIAS
    jobs = [{"code": step_code(unit.name, FIRST_STEP), "ref": unit.job_ref} for unit in new]
    queue.enqueue(LANE, jobs, queue=STEPS, payload="0")
    signalling.send_later([each for unit in new for each in signalling.for_unit("unit_started", unit, FIRST_STEP)])
    return stored


def _in_place_of(unit: WorkUnit, first: WorkUnit) -> WorkUnit:
    if works.find(first.name) not in (works.find(unit.name), None):
        raise ValueError(f"id {unit.key!r} belongs to {first if first.pk else first.name}, which is of another class.")
    return first


def _insert_and_signal(unit: WorkUnit) -> bool:
    with atomic(savepoint=False):
        if inserted := _insert(unit):
            signalling.send_later(signalling.for_unit("unit_started", unit, FIRST_STEP))
        return inserted


def _insert(unit: WorkUnit) -> bool:
    """Return False if a unit has this key already."""
    return store.insert_unit(unit, step_code(unit.name, FIRST_STEP))


def _first_with(key: str | None) -> WorkUnit | None:
    units = WorkUnit.objects.filter(key=key)
    # The unit may be newer than this transaction's snapshot, and then only a locking read sees it.
    return units.first() or (units.locked().first() if connection.in_atomic_block else None)
