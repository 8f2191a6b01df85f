"""Stores a new unit, with the job of its first step."""

from django.db import DEFAULT_DB_ALIAS, IntegrityError, connection
from django.db.models import Model
from django.db.transaction import atomic

from logging_json.context import dump_context
from scheduled_actions.engine import bulk, clock, queue, waking
from scheduled_actions.engine.statements import on_postgresql
from scheduled_actions.engine.storable import check_name
from workflows import signals, sql, state
from workflows.models.work_unit import REF, WorkUnit, subject_columns
from workflows.running import notices
from workflows.running.changes import code_of
from workflows.work import FIRST_STEP, Work, works


def start(work: Work, id: object, subject: Model | None) -> WorkUnit:
    if not isinstance(work, Work):
        raise ValueError(f"work must be an instance of a Work class, not {work!r:.60}.")
    cls, now = type(work), clock.now()
    if cls.start is Work.start:
        raise ValueError(f"{cls.__name__} needs a start() method.")
    unit = WorkUnit(
        name=cls._dotted_path,
        key=None if id is None else check_name(id, "id"),
        step=FIRST_STEP,
        needs=FIRST_STEP,
        state=state.dump(work),
        context=dump_context(),
        started_at=now,
        changed_at=now,
        **({} if subject is None else subject_columns(subject)),
    )
    store = _store_and_announce if signals.unit_started.has_listeners(cls) else _store
    while not store(unit):
        if first := _first_with(unit.key):  # Or else it was pruned just now.
            if works.find(first.name) not in (cls, None):
                raise ValueError(f"id {unit.key!r} belongs to {first}, which is of another class.")
            return first
    return unit


def _store_and_announce(unit: WorkUnit) -> bool:
    with atomic(savepoint=False):
        if stored := _store(unit):
            notices.give(notices.of_unit("unit_started", unit, FIRST_STEP))
        return stored


def _store(unit: WorkUnit) -> bool:
    """Return False if a unit has this key already."""
    code = code_of(unit.name, FIRST_STEP)
    if on_postgresql():
        values = {
            name: getattr(unit, name) for name in ("name", "key", "step", "subject_type", "subject_id", "context")
        }
        for (pk,) in sql.start(state=bulk.dumps(unit.state), now=unit.started_at, code=code, ref=REF, **values):
            unit.pk, unit._state.adding, unit._state.db = pk, False, DEFAULT_DB_ALIAS
            waking.wake(sql.LANE)
        return unit.pk is not None
    # On MySQL a refused insert leaves a lock on the first unit, so a repeat should not get that far.
    if unit.key is not None and WorkUnit.objects.filter(key=unit.key).exists():
        return False
    try:
        with atomic():
            unit.save(force_insert=True, using=DEFAULT_DB_ALIAS)
            queue.enqueue(sql.LANE, [{"code": code, "ref": unit.job_ref, "payload": "0"}])
    except IntegrityError:
        if unit.key is None or unit.pk is not None:
            raise
        return False
    return True


def _first_with(key: str | None) -> WorkUnit | None:
    units = WorkUnit.objects.filter(key=key)
    # A locking read sees the rival's row even where this transaction's snapshot is older.
    return units.first() or (units.locked().first() if connection.in_atomic_block else None)
