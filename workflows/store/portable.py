"""The store for any database, on the ORM."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager

from django.db import DEFAULT_DB_ALIAS, IntegrityError
from django.db.models import Exists, OuterRef
from django.db.transaction import atomic

from scheduled_actions.engine import ClaimLost, Job, bulk, db, queue
from workflows.jobs import INBOX, LANE, STEPS
from workflows.models import MatchingLock, QueuedEvent, Wait, WorkUnit
from workflows.store.interface import InboxPage, Store
from workflows.store.writes import READ_VERSION, Writes, Written


class PortableStore(Store):
    def insert_unit(self, unit: WorkUnit, code: str) -> bool:
        # On MySQL a refused insert keeps a lock on the unit that has the key, so try not to get that far.
        if unit.key is not None and WorkUnit.objects.filter(key=unit.key).exists():
            return False
        try:
            with atomic():
                unit.save(force_insert=True, using=DEFAULT_DB_ALIAS)
                queue.enqueue(LANE, [{"code": code, "ref": unit.job_ref, "payload": str(unit.version)}])
        except IntegrityError:
            if unit.key is None or unit.pk is not None:
                raise
            return False
        return True

    def units(self, ids: Sequence[int]) -> dict[int, WorkUnit]:
        return WorkUnit.objects.in_bulk(ids)

    def waiting_now(self, channel: int) -> dict[int, int]:
        return dict(Wait.objects.filter(channel=channel).values_list("unit", "version"))

    @contextmanager
    def lock_inbox(self, limit: int) -> Iterator[InboxPage]:
        ready = Job.objects.ready().filter(lane=LANE)
        messages = ready.filter(queue=INBOX).order_by("priority", "pk")
        if not messages.exists():
            yield InboxPage([], False)
            return
        with db.bounded_session(), atomic():
            if not MatchingLock.objects.locked().first():
                MatchingLock.objects.bulk_create([MatchingLock(pk=1)], ignore_conflicts=True)
                MatchingLock.objects.locked().get()
            rows = list(messages.values_list("pk", "payload", "context", Exists(ready.filter(queue=STEPS)))[:limit])
            yield InboxPage([row[:3] for row in rows], bool(rows and rows[0][3]))

    def waiters(self, after: Mapping[int, int], limit: int) -> dict[int, list[int]]:
        found = {}
        for channel, unit in after.items():
            waits = Wait.objects.filter(channel=channel, unit__gt=unit).order_by("unit_id")
            found[channel] = list(waits.values_list("unit", flat=True)[:limit])
        return found

    def lock_paused(self, ids: Collection[int], with_state: bool) -> list[tuple[WorkUnit, bool]]:
        if not ids:
            return []
        rows = WorkUnit.objects.filter(pk__in=ids).locked(skip=True)
        units = [unit for unit in (rows if with_state else rows.defer("state")) if unit.status == "paused"]
        waits = Wait.objects.filter(Exists(QueuedEvent.objects.filter(channel=OuterRef("channel"))), unit__in=ids)
        queued = set(waits.values_list("unit", flat=True))
        return [(unit, unit.pk in queued) for unit in units]

    def write(self, writes: Writes) -> Written:
        held = len(queue.finish(writes.finished)) if writes.finished else 0
        claimed_ids: list[int] = []
        watched: set[int] = set()
        for rows in writes.updates.values():
            versions = {row["id"]: row.pop(READ_VERSION) for row in rows}
            units = WorkUnit.objects.filter(pk__in=versions).order_by("pk").locked()
            found = units.values_list("pk", "version", "watched")
            held += sum(version == versions[pk] for pk, version, _ in found)
            watched |= {pk for pk, _, is_watched in found if is_watched}
            bulk.update(WorkUnit, rows)
        if held != writes.fenced:
            raise ClaimLost
        for (model, column), ids in writes.deletes.items():
            bulk.delete(model._base_manager.filter(**{f"{column}__in": ids}))
        for (model, names), rows in writes.inserts.items():
            ids = bulk.insert(model, rows)
            claimed_ids += ids if "claim" in names else []
        return Written(claimed_ids, watched)

    def write_last(self, writes: Writes) -> Written:
        return self.write(writes)
