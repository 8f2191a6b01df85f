"""Turns records into checked values for a model's rows, and sets aside those that cannot be."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext, suppress
from itertools import chain, repeat
from typing import TYPE_CHECKING, Any, NamedTuple

from django.db import connection
from django.db.transaction import atomic

from pulling import json_paths
from pulling.json_paths import ABSENT, Absent
from pulling.syncs.fields import Refused
from pulling.syncs.hooks import overrides
from pulling.syncs.table import Names, Scope, table_of
from scheduled_actions.engine import call, db, describe, failures

if TYPE_CHECKING:
    from pulling.syncs.sync import Sync

Key = tuple[Any, ...]
Values = dict[str, Any]
Columns = dict[str, list[Any]]


class Entry(NamedTuple):
    """What a record says of one row."""

    key: Key
    values: Values  # Without the fields whose paths are absent.
    record: Any  # `ABSENT` if it is one of several that went to `rows` together.
    is_removed: bool


class Rejection(NamedTuple):
    record: Any
    cause: str
    keys: list[Key]  # Empty if not even its key can be read.


def cause_of(error: Exception) -> str:
    """Say what is wrong with a record, or raise an error again that is no record's fault."""
    if failures.is_shortage(error) or db.is_missing_table(error) or connection.needs_rollback:
        raise error
    return str(error) if isinstance(error, Refused) else describe(error, with_traceback=False)


def in_halves(items: list[Any], act: Callable[[list[Any]], None], refuse: Callable[[Any, str], None]) -> None:
    """Act on all the items at once. If that fails, halve them until each one at fault is alone."""
    try:
        if items:
            act(items)
        return
    except Exception as error:
        cause = cause_of(error)
    if len(items) == 1:
        refuse(items[0], cause)
    else:
        in_halves(items[: len(items) // 2], act, refuse)
        in_halves(items[len(items) // 2 :], act, refuse)


class Mapper:
    def __init__(self, sync: "Sync", scope: Scope) -> None:
        self.sync, self.scope, self.table = sync, scope, table_of(type(sync))
        self._by_page = overrides(type(sync), "rows")
        self._by_hook = self._by_page or overrides(type(sync), "row")
        self._has_tombstones = overrides(type(sync), "is_removed")

    def entries(self, records: list[Any]) -> tuple[list[Entry], list[Rejection]]:
        """Return the entries in the order of their records."""
        entries: list[Entry] = []
        rejections: list[Rejection] = []

        def add(some: list[Any]) -> None:
            with self._savepoint():
                entries.extend(self._entries(some))

        in_halves(records, add, lambda record, cause: rejections.append(Rejection(record, cause, self.keys_of(record))))
        return entries, rejections

    def keys_of(self, record: Any) -> list[Key]:
        with suppress(Exception), self._savepoint():
            return [entry.key for entry in self._converted(*self._columns([record]), only=self.table.key)]
        return []

    def _savepoint(self) -> Any:
        """The site's code may query, and an error there must not spoil the page's transaction."""
        return atomic() if self._by_hook or self._has_tombstones else nullcontext()

    def _entries(self, records: list[Any]) -> list[Entry]:
        entries, first = [], 0
        for place, record in enumerate(records if self._has_tombstones else ()):
            if self.sync.is_removed(record):
                entries += self._converted(*self._columns(records[first:place])) + self._tombstones(record)
                first = place + 1
        return entries + self._converted(*self._columns(records[first:]))

    def _tombstones(self, record: Any) -> list[Entry]:
        """A tombstone may have little but its key, so `fields` is used where `row` makes nothing of it."""
        columns: Columns = {}
        sources: Sequence[Any] = [record]
        has_paths = self.table.paths.keys() >= {*self.table.key}
        with suppress(LookupError, TypeError) if has_paths else nullcontext():
            columns, sources = self._columns([record])
        if not columns and has_paths:
            columns, sources = self._by_paths([record]), [record]
        changed_at = [name] if (name := self.table.changed_at) and all(columns.get(name, [None])) else []
        entries = self._converted(columns, sources, only=(*self.table.key, *changed_at))
        return [entry._replace(is_removed=True) for entry in entries]

    def _columns(self, records: list[Any]) -> tuple[Columns, Sequence[Any]]:
        """Return each field's values as they came, and each row's record."""
        if not (records and self._by_hook):
            return self._by_paths(records), records
        if self._by_page:
            source = records[0] if len(records) == 1 else ABSENT
            pairs = [(row, source) for row in call(self.sync.rows, records) if row is not None]
        else:
            pairs = [(row, record) for record in records if (row := self.sync.row(record)) is not None]
        if not all(isinstance(row, Mapping) for row, _ in pairs):
            raise Refused("A row must be a dict of model fields, or None.")
        columns: Columns = {}
        for name in {name: None for row, _ in pairs for name in row}:
            values = [row.get(name, ABSENT) for row, _ in pairs]
            # One row may name a foreign key with its `_id`, and another without.
            if earlier := columns.get(attname := self.table.field(name).attname):
                values = [old if new is ABSENT else new for old, new in zip(earlier, values, strict=True)]
            columns[attname] = values
        return columns, [record for _, record in pairs]

    def _by_paths(self, records: list[Any]) -> Columns:
        return {name: json_paths.find_in_each(records, path) for name, path in self.table.paths.items()}

    def _converted(self, given: Columns, records: Sequence[Any], only: Names = ()) -> list[Entry]:
        if not records:
            return []
        table, absent = self.table, [ABSENT] * len(records)
        names = only or dict.fromkeys((*table.key, *given))
        columns = {name: table.column(name).convert(given.get(name, absent)) for name in names}
        for name in columns.keys() & self.scope.keys():
            if any(value not in (self.scope[name], ABSENT) for value in columns.pop(name)):
                raise Refused(f"{name} is in scope, and the record has another value than the call.")
        rows: list[Values] = list(map(dict, map(zip, repeat(columns), zip(*columns.values(), strict=True))))
        if Absent in set(map(type, chain.from_iterable(columns.values()))):
            rows = [{name: value for name, value in row.items() if value is not ABSENT} for row in rows]
        keys = zip(*[columns[name] for name in table.key], strict=True)
        return list(map(Entry, keys, rows, records, repeat(False)))
