"""Fields, indexes and base classes that make our tables behave alike on every database."""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import Any, Self, TypeVar

from django.db import DEFAULT_DB_ALIAS, migrations, models
from django.db.backends.base.base import BaseDatabaseWrapper

from scheduled_actions.engine.code_paths import path_of
from scheduled_actions.engine.db.backends import backend, backend_of
from scheduled_actions.engine.db.django_internals import alias_given_to
from scheduled_actions.engine.db.lookups import ExactStartsWith, JSONTextExact

M = TypeVar("M", bound=models.Model)
SAMPLE, MOST_COMMON = 1000, 20


class ExactCharField(models.CharField):
    """Text that equals only itself, where MySQL would ignore case, accents and trailing spaces."""

    def get_prep_value(self, value: Any) -> Any:
        """Let a class stand for its dotted path, as in `filter(feed=LiveScores)`."""
        return super().get_prep_value(path_of(value) if isinstance(value, type) else value)

    def check(self, **options: Any) -> Any:
        """Django warns of a unique text of over 255 characters, but every MySQL that it supports can index ours."""
        return [message for message in super().check(**options) if message.id != "mysql.W003"]

    def db_parameters(self, connection: BaseDatabaseWrapper) -> Any:
        return {**super().db_parameters(connection), "collation": backend_of(connection).exact_collation(connection)}


ExactCharField.register_lookup(ExactStartsWith)


class ExactJSONField(models.JSONField):
    """JSON that is stored as text on MySQL, whose own type changes floats and long integers, and overflows sorts."""

    def db_type(self, connection: BaseDatabaseWrapper) -> str | None:
        return "longtext" if backend_of(connection).json_type_is_lossy(connection) else super().db_type(connection)


ExactJSONField.register_lookup(JSONTextExact)


class AlterToExactJSON(migrations.AlterField):
    """Turns a `JSONField` into an `ExactJSONField`. `AlterField` would copy each table on SQLite, to no effect."""

    def database_forwards(self, app_label: str, schema_editor: Any, from_state: Any, to_state: Any) -> None:
        if backend_of(schema_editor.connection).json_type_is_lossy(schema_editor.connection):
            super().database_forwards(app_label, schema_editor, from_state, to_state)


class SparseIndex(models.Index):
    """An index that leaves out rows whose first column is null, where the database can."""

    def create_sql(self, model: type[models.Model], schema_editor: Any, using: str = "", **kwargs: Any) -> Any:
        partial = schema_editor.connection.features.supports_partial_indexes
        condition = models.Q((f"{self.fields[0]}__isnull", False)) if partial else None
        index = models.Index(fields=self.fields, name=self.name, condition=condition)
        return index.create_sql(model, schema_editor, using, **kwargs)


class PrimaryQuerySet(models.QuerySet[M]):
    """Reads from the default database whatever a router says: a lagging replica would show claims that are lost."""

    @property
    def db(self) -> str:
        return alias_given_to(self) or DEFAULT_DB_ALIAS

    def update(self, **changes: Any) -> int:
        with backend().locking_by_index():
            return super().update(**changes)

    update.alters_data = True  # type: ignore[attr-defined]

    def _fetch_all(self) -> None:
        """Every way of reading a queryset, but for `iterator`, goes through this private method of Django's."""
        with backend().locking_by_index() if self.query.select_for_update else nullcontext():
            super()._fetch_all()

    def in_pages(self, size: int = 200) -> Iterator[M]:
        """Yield the rows in order, reading a few at a time. `iterator` keeps a cursor open, which PgBouncer loses."""
        ids = list(self.values_list("pk", flat=True))
        for first in range(0, len(ids), size):
            yield from self.filter(pk__in=ids[first : first + size])

    def count_rare(self, *names: str, is_wanted: Callable[..., object]) -> list[tuple[Any, ...]]:
        """Return, in order, the wanted values of these fields, each with its count of rows.

        MySQL groups long texts slowly, so common values that are not wanted are left out before it does.
        """
        rows: Any = self.order_by().values_list(*names)
        for values, _ in Counter(rows[:SAMPLE]).most_common(MOST_COMMON):
            rows = rows if is_wanted(*values) else rows.exclude(**dict(zip(names, values, strict=True)))
        return sorted(row for row in rows.annotate(models.Count("pk")) if is_wanted(*row[:-1]))

    def locked(self, *, skip: bool = False) -> Self:
        """Lock these rows until the transaction ends; with `skip`, leave out those that others have locked."""
        return self.select_for_update(skip_locked=skip)


class Row(models.Model):
    """The base of our models. Its key is 64 bits wide whatever `DEFAULT_AUTO_FIELD` says."""

    id = models.BigAutoField(primary_key=True)

    objects = PrimaryQuerySet.as_manager()

    class Meta:
        abstract = True
        base_manager_name = "objects"
