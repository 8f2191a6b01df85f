"""What a sync declares about its model, as the model's own fields."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from operator import attrgetter
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

from django.core.exceptions import FieldDoesNotExist
from django.db import DEFAULT_DB_ALIAS

from pulling import json_paths
from pulling.json_paths import Path
from pulling.syncs.bookmarks import Since
from pulling.syncs.fields import now_for
from scheduled_actions.engine import storable

if TYPE_CHECKING:
    from pulling.syncs.sync import Sync
    from pulling.syncs.values import Column

KEEP, DELETE = "keep", "delete"
Names = tuple[str, ...]
Scope = dict[str, Any]  # The values that all the rows of one run have.


class Table:
    """Fields are named by their `attname` here. Each property raises `ValueError` for a mistake in its attribute."""

    def __init__(self, sync: "type[Sync]") -> None:
        self.sync = sync
        self.model: Any = sync.model
        self._columns: dict[str, Column] = {}

    @cached_property
    def scope(self) -> dict[str, str]:
        """Where each field of the scope gets its value: from "account", or from a keyword."""
        scope = self.sync.scope
        if not isinstance(scope, Mapping) or not all(isinstance(source, str) for source in scope.values()):
            raise ValueError('it must map each model field to "account", or to the name of a keyword.')
        return {self.field(name).attname: source for name, source in scope.items()}

    @cached_property
    def key(self) -> Names:
        names = [self.sync.key] if isinstance(self.sync.key, str) else self.sync.key
        if not names or not isinstance(names, list | tuple):
            raise ValueError("it must name the model field, or the fields, that tell one record from another.")
        key = tuple(self.field(name).attname for name in names)
        if not (own := tuple(name for name in key if name not in self.scope)):
            raise ValueError("it must name a field that is not in scope.")
        return own

    @cached_property
    def unique(self) -> Names:
        """The fields of the constraint that finds a row, in the order of its index."""
        wanted = {*self.scope, *self.key}
        if fitting := [names for names in self._unique_sets() if {*self.key} <= {*names} <= wanted]:
            return max(fitting, key=len)
        names = [self.field(name).name for name in (*self.scope, *self.key)]
        raise ValueError(f"{self.model.__name__} needs a UniqueConstraint with fields={names}, and no condition.")

    @cached_property
    def paths(self) -> dict[str, Path]:
        if not isinstance(fields := self.sync.fields, Mapping):
            raise ValueError("it must map each model field to a dotted path.")
        paths = {self.field(name).attname: json_paths.check(path, name) for name, path in fields.items()}
        if both := sorted(paths.keys() & self.scope.keys()):
            raise ValueError(f"{both[0]} is in scope, so it gets its value from the call.")
        return paths

    @cached_property
    def changed_at(self) -> str | None:
        """The field with the time of a record's last change."""
        if not isinstance(self.sync.since, Since):
            return None
        if (field := self.field(self.sync.since.field)).get_internal_type() != "DateTimeField":
            raise ValueError(f"{field.name} is not a DateTimeField.")
        return str(field.attname)

    @cached_property
    def stamp(self) -> str | None:
        """The field that says when a row's record went."""
        if self.sync.missing in (KEEP, DELETE):
            return None
        field = self.field(self.sync.missing)
        if field.get_internal_type() != "DateTimeField" or not field.null:
            raise ValueError(f'it must be "keep", "delete" or a nullable DateTimeField, which {field.name} is not.')
        return str(field.attname)

    @cached_property
    def zone(self) -> ZoneInfo | None:
        try:
            return ZoneInfo(self.sync.time_zone) if self.sync.time_zone else None
        except (LookupError, TypeError, OSError):
            raise ValueError(f"{self.sync.time_zone!r} is not the name of a time zone.") from None

    @property
    def rows(self) -> Any:
        return self.model._base_manager.using(DEFAULT_DB_ALIAS).order_by()

    @property
    def removes(self) -> bool:
        return self.sync.missing != KEEP

    @cached_property
    def number(self) -> int:
        """Stands for the database table, which several syncs may share."""
        return storable.digest(self.model._meta.db_table.encode())

    @cached_property
    def references(self) -> list[Any]:
        """The foreign keys that the database enforces."""
        return [field for field in self.model._meta.concrete_fields if field.is_relation and field.db_constraint]

    def touched(self) -> dict[str, Any]:
        """Return the values that `auto_now` gives a row that changes now."""
        fields = self.model._meta.concrete_fields
        return {field.attname: now_for(field) for field in fields if getattr(field, "auto_now", False)}

    def field(self, name: Any) -> Any:
        try:
            field = self.model._meta.pk if name == "pk" else self.model._meta.get_field(name)
        except (FieldDoesNotExist, TypeError):
            raise ValueError(f"{self.model.__name__} has no field {name!r}.") from None
        if not field.concrete or field.many_to_many or field.generated:
            raise ValueError(f"{self.model.__name__}.{name} is not a column that can be written.")
        return field

    def column(self, name: str) -> "Column":
        if name not in self._columns:
            from pulling.syncs.values import Column  # It imports pydantic, which is slow to load.

            field = self.field(name)
            self._columns[name] = Column(field, self.zone, is_key=field.attname in self.key)
        return self._columns[name]

    def _unique_sets(self) -> Iterator[Names]:
        meta = self.model._meta.concrete_model._meta
        yield from ((field.attname,) for field in meta.concrete_fields if field.unique)
        for names in (*meta.unique_together, *(each.fields for each in meta.total_unique_constraints)):
            yield tuple(meta.get_field(name).attname for name in names)


_declaration = attrgetter("model", "scope", "shared", "key", "fields", "since", "missing", "time_zone", "path")
_tables: dict[type, tuple[Any, Table]] = {}


def table_of(sync: "type[Sync]") -> Table:
    """Return the same table each time, unless the sync's attributes have been replaced, as a test may do."""
    if (known := _tables.get(sync)) is None or known[0] != _declaration(sync):
        known = _tables[sync] = _declaration(sync), Table(sync)
    return known[1]
