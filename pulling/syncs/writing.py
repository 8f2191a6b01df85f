"""Writes records to a sync's model: it reads their rows, compares, and writes only what differs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from django.db import DEFAULT_DB_ALIAS, IntegrityError
from django.db.transaction import atomic

from pulling.json_paths import ABSENT
from pulling.syncs import removal
from pulling.syncs.fields import Refused, now_for
from pulling.syncs.hooks import overrides
from pulling.syncs.mapping import Entry, Key, Mapper, Rejection, Values, in_halves
from pulling.syncs.store import store
from pulling.syncs.table import Names, Scope
from scheduled_actions.engine import call

if TYPE_CHECKING:
    from pulling.syncs.sync import Sync

ROWS_AT_ONCE = 500


@dataclass
class Changes:
    created: int = 0
    unchanged: int = 0
    created_ids: list[Any] = field(default_factory=list)  # Only if the sync has an `on_change`.
    updated_ids: list[Any] = field(default_factory=list)
    removed_ids: list[Any] = field(default_factory=list)
    rejections: list[Rejection] = field(default_factory=list)
    keys: list[Key] = field(default_factory=list)  # Of the records that were not rejected.
    newest: datetime | None = None


class Writer(Mapper):
    """Writes one lot of records, in the caller's transaction.

    With `lock`, it locks even the rows that it leaves as they are. With `spare_all` it spares even those from removal.
    With `only_new`, it changes no row that exists. `mostly_new` is a guess, which only chooses the faster way.
    """

    uses_savepoints = True  # Without them, a row that the database refuses is an error, and is not set aside.

    def __init__(
        self,
        sync: "Sync",
        scope: Scope,
        *,
        lock: bool = False,
        spare_all: bool = False,
        only_new: bool = False,
        mostly_new: bool = False,
    ) -> None:
        super().__init__(sync, scope)
        self._lock, self._spare_all, self._only_new, self._mostly_new = lock, spare_all, only_new, mostly_new
        self._has_listener = overrides(type(sync), "on_change")
        self._spares = removal.is_possible_in(self.table)
        self._changes = Changes()
        self._ids_to_spare: list[Any] = []
        self._records: list[Any] = []

    def write(self, records: list[Any]) -> Changes:
        changes, self._records = self._changes, records
        entries, changes.rejections = self.entries(records)
        latest = self._latest_of_each_key(entries)
        changes.unchanged = len(entries) - len(latest)
        for first in range(0, len(latest), ROWS_AT_ONCE):
            in_halves(latest[first : first + ROWS_AT_ONCE], self._write_in_spite_of_rivals, self._reject)
        if self._spares:
            rejected = [key for rejection in changes.rejections for key in rejection.keys]
            removal.spare(self.table, self._ids_to_spare + self._ids_of(rejected))
        if self._has_listener and (changes.created_ids or changes.updated_ids or changes.removed_ids):
            call(self.sync.on_change, changes.created_ids[:], changes.updated_ids[:], changes.removed_ids[:])
        return changes

    def _latest_of_each_key(self, entries: list[Entry]) -> list[Entry]:
        if len({entry.key for entry in entries}) == len(entries):
            return entries
        latest: dict[Key, Entry] = {}
        for entry in entries:
            former = latest.get(entry.key)
            if not former or not self._is_older(entry.values, former.values):
                latest[entry.key] = entry._replace(values=former.values | entry.values) if former else entry
        return list(latest.values())

    def _reject(self, entry: Entry, cause: str) -> None:
        records = [entry.record]
        if entry.record is ABSENT:
            records = [each for each in self._records if entry.key in self.keys_of(each)][-1:] or [entry.values]
        self._changes.rejections.append(Rejection(records[0], cause, [entry.key]))

    def _write_in_spite_of_rivals(self, entries: list[Entry]) -> None:
        try:
            self._write(entries)
        except IntegrityError:
            if len(entries) > 1:
                raise
            self._write(entries)  # Another transaction may have made the row since it was looked for.

    def _write(self, entries: list[Entry]) -> None:
        table, changes = self.table, self._changes
        rows, due, seen_ids = self._compare(entries)
        new = [entry for entry in due if entry.key not in rows]
        gone = [rows[entry.key]["pk"] for entry in due if entry.is_removed]
        back = {table.stamp: None} if table.stamp else {}
        changed = [rows[each.key] | back | each.values for each in due if each.key in rows and not each.is_removed]
        if due:
            self._check_references([entry.values for entry in due if not entry.is_removed])
            with atomic(savepoint=self.uses_savepoints):
                removal.remove(table, gone)
                self._update(changed)
                self._date_stamped_rows(rows, due)
                self._insert([entry.values for entry in new])

        changes.created += len(new)
        changes.unchanged += len(entries) - len(due)
        changes.created_ids += self._ids_of([entry.key for entry in new]) if self._has_listener else []
        changes.updated_ids += [row["pk"] for row in changed]
        changes.removed_ids += gone
        changes.keys += [entry.key for entry in entries]
        if self._spares:
            self._ids_to_spare += seen_ids if self._spare_all else [row["pk"] for row in changed]
            # A new row can have been noted only if its primary key is the provider's, and an earlier row had it.
            pk = table.model._meta.pk.attname
            self._ids_to_spare += [entry.values[pk] for entry in new if pk in entry.values]
        if name := table.changed_at:
            times = [changes.newest, *(entry.values.get(name) for entry in entries)]
            changes.newest = max(filter(None, times), default=None)

    def _compare(self, entries: list[Entry]) -> tuple[dict[Key, Values], list[Entry], list[Any]]:
        """Return rows by key, the entries that are to be written, whose rows are then locked, and all rows' ids."""
        names, lock, same = self._names_in(entries), self._lock, None
        if not (lock or self._mostly_new or any(map(attrgetter("is_removed"), entries))):
            same = store().find_unchanged(self.table, self.scope, [entry.values for entry in entries], names)
        if same is not None:
            entries, lock = [entry for place, entry in enumerate(entries) if place not in same], True
        rows = self._find([entry.key for entry in entries], names, lock=lock)
        due = [entry for entry in entries if self._would_change(entry, rows.get(entry.key))]
        if not lock and (stale := [entry.key for entry in due if entry.key in rows]):
            rows = {key: rows[key] for key in rows.keys() - stale} | self._find(stale, names, lock=True)
            due = [entry for entry in due if self._would_change(entry, rows.get(entry.key))]
        return rows, due, [*(same or {}).values(), *(rows[entry.key]["pk"] for entry in entries if entry.key in rows)]

    def _names_in(self, entries: list[Entry]) -> Names:
        """Return the fields to read, in an order that does not vary, so that few statements are prepared."""
        table = self.table
        named = {table.stamp, table.changed_at}.union(*[entry.values for entry in entries])
        return tuple([each.attname for each in table.model._meta.concrete_fields if each.attname in named])

    def _find(self, keys: Sequence[Key], names: Names, *, lock: bool = False) -> dict[Key, Values]:
        """Keys are compared here, and so exactly, whatever the column's collation."""
        found = store().find(self.table, self.scope, keys, names, lock=lock) if keys else []
        columns = list(zip(*found, strict=True))
        found_keys = zip(*[columns[1 + names.index(name)] for name in self.table.key], strict=True) if found else ()
        labels = ("pk", *names)
        return {key: dict(zip(labels, row, strict=True)) for key, row in zip(found_keys, found, strict=True)}

    def _ids_of(self, keys: list[Key]) -> list[Any]:
        ids = []
        for first in range(0, len(keys), ROWS_AT_ONCE):
            rows = self._find(some := keys[first : first + ROWS_AT_ONCE], self.table.key)
            ids += [rows[key]["pk"] for key in some if key in rows]
        return ids

    def _would_change(self, entry: Entry, row: Values | None) -> bool:
        if row is None:
            return not entry.is_removed
        is_stamped = self.table.stamp and row[self.table.stamp] and self.table.stamp not in entry.values
        if entry.is_removed:
            differs = self.table.removes and not is_stamped
        else:
            differs = is_stamped or not entry.values.items() <= row.items()
        return bool(differs) and not self._only_new and not self._is_older(entry.values, row)

    def _is_older(self, values: Values, other: Values) -> bool:
        name = self.table.changed_at
        return bool(name and values.get(name) and other.get(name) and values[name] < other[name])

    def _check_references(self, rows: list[Values]) -> None:
        """The database may check a foreign key only at the commit, which would fail the whole page."""
        for each in self.table.references:
            if wanted := {row.get(each.attname) for row in rows} - {None}:
                target = each.target_field.attname
                if each.related_model is self.table.model:  # It may be among these rows.
                    wanted -= {row.get(target) for row in rows}
                found = each.related_model._base_manager.filter(**{f"{target}__in": wanted}).using(DEFAULT_DB_ALIAS)
                if lacking := wanted - set(found.values_list(target, flat=True)):
                    raise Refused(
                        f"{each.name} cannot be {lacking.pop()!r}: no {each.related_model.__name__} has that."
                    )

    def _update(self, rows: list[Values]) -> None:
        pk = self.table.model._meta.pk
        for row in rows:
            if row.get(pk.attname, row["pk"]) != row["pk"]:
                raise Refused(f"{pk.name} is the primary key, so it cannot change from {row['pk']!r}.")
            for name in (pk.attname, *self.table.key):
                row.pop(name, None)
        if rows:
            now = self.table.touched()
            store().update(self.table, [now | row for row in rows])

    def _date_stamped_rows(self, rows: dict[Key, Values], due: list[Entry]) -> None:
        """Give each its tombstone's time, so that an older record does not bring it back."""
        if self.table.stamp and (name := self.table.changed_at):
            dated = [each for each in due if each.is_removed and each.values.get(name)]
            self._update([{"pk": rows[each.key]["pk"], name: each.values[name]} for each in dated])

    def _insert(self, rows: list[Values]) -> None:
        shapes = defaultdict(list)
        for row in rows:
            shapes[tuple(row)].append(row)
        for names, group in shapes.items():
            shared = dict(self.scope)
            for each in self.table.model._meta.concrete_fields:
                if each.attname in names or each.attname in shared:
                    continue
                if getattr(each, "auto_now", False) or getattr(each, "auto_now_add", False):
                    shared[each.attname] = now_for(each)
                elif each.has_default() and callable(each.default):
                    group = [row | {each.attname: each.get_default()} for row in group]
                elif each.has_default() or not (each.db_returning or each.has_db_default() or each.generated):
                    shared[each.attname] = each.get_default()
                    if shared[each.attname] is None and not each.null:
                        raise Refused(f"{each.name} is absent, and a new row has no default for it.")
            store().insert(self.table, group, shared)
