"""The queries of the hot paths: one prepared statement each on PostgreSQL, and the ORM elsewhere."""

import json
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import Exists, OuterRef
from django.db.transaction import atomic

from scheduled_actions.conf import conf
from scheduled_actions.engine import db
from scheduled_actions.engine.models import Job
from scheduled_actions.engine.statements import array, on_postgresql
from workflows import sql
from workflows.models import Gate, QueuedEvent, Wait, WorkUnit

FIELDS = [field.attname for field in WorkUnit._meta.concrete_fields]
JSON_FIELDS = [FIELDS.index(name) for name in ("state", "branches", "received")]


@contextmanager
def mail_in_turn(limit: int) -> Iterator[list[tuple[Any, ...]]]:
    """Give the oldest mail, in a transaction that shuts out all other matching.

    A row has the job's id, payload and context, and says whether any step is ready to be claimed.
    """
    if on_postgresql():
        outermost = not connections[DEFAULT_DB_ALIAS].in_atomic_block
        with atomic():
            yield sql.take_mail(limit=limit, lease=int(conf().LEASE * 1000) * outermost)
        return
    ready = Job.objects.ready().filter(lane=sql.LANE)
    mail = ready.filter(queue=sql.MAIL).order_by("priority", "pk")
    if not mail.exists():
        yield []
        return
    with db.bounded_session(), atomic():
        if not Gate.objects.locked().first():
            Gate.objects.bulk_create([Gate(pk=1)], ignore_conflicts=True)
            Gate.objects.locked().get()
        yield list(mail.values_list("pk", "payload", "context", Exists(ready.filter(queue=sql.STEPS)))[:limit])


def waiters(pages: Mapping[int, int], limit: int) -> dict[int, list[int]]:
    """For each channel, list the first units that wait on it after the given one, by id."""
    found = defaultdict(list)
    if pages and on_postgresql():
        for channel, unit in sql.waiters(channels=array(pages), after=array(pages.values()), limit=limit):
            found[channel].append(unit)
    else:
        for channel, after in pages.items():
            waits = Wait.objects.filter(channel=channel, unit__gt=after).order_by("unit_id")
            found[channel] = list(waits.values_list("unit", flat=True)[:limit])
    return found


def waiting_now(channel: int) -> dict[int, int]:
    """Return the turn of each unit that waits on a channel, which tells this pause from its later ones."""
    if on_postgresql():
        return dict(sql.waiting_now(channel=channel))
    return dict(Wait.objects.filter(channel=channel).values_list("unit", "turn"))


def lock_paused(ids: Collection[int], with_state: bool) -> list[tuple[WorkUnit, bool]]:
    """Lock those that are paused and not locked by others. With each, say whether an event may be queued for it."""
    if not ids:
        return []
    if on_postgresql():
        return [(_unit(row), queued) for *row, queued in sql.lock_paused(ids=array(ids), with_state=with_state)]
    rows = WorkUnit.objects.filter(pk__in=ids).locked(skip=True)
    units = [unit for unit in (rows if with_state else rows.defer("state")) if unit.status == "paused"]
    waits = Wait.objects.filter(Exists(QueuedEvent.objects.filter(channel=OuterRef("channel"))), unit__in=ids)
    queued = set(waits.values_list("unit", flat=True))
    return [(unit, unit.pk in queued) for unit in units]


def units(ids: Sequence[int]) -> dict[int, WorkUnit]:
    if on_postgresql():
        return {row[0]: _unit(list(row)) for row in sql.units(ids=array(ids))}
    return WorkUnit.objects.in_bulk(ids)


def _unit(row: list[Any]) -> WorkUnit:
    for index in JSON_FIELDS:
        row[index] = row[index] and json.loads(row[index])
    return WorkUnit.from_db(DEFAULT_DB_ALIAS, FIELDS, row)
