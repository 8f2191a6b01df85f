"""Fields, indexes and base classes that make our tables behave alike on every database."""

import glob
from typing import Any, Self, TypeVar

from django.db import DEFAULT_DB_ALIAS, models
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models.lookups import StartsWith

from scheduled_actions.engine import sql
from scheduled_actions.engine.code import path_of

M = TypeVar("M", bound=models.Model)


class ExactCharField(models.CharField):
    """Text that equals only itself, where MySQL would ignore case, accents and trailing spaces."""

    def get_prep_value(self, value: Any) -> Any:
        """Let a class stand for its dotted path, as in `filter(feed=LiveScores)`."""
        return super().get_prep_value(path_of(value) if isinstance(value, type) else value)

    def db_parameters(self, connection: BaseDatabaseWrapper) -> Any:
        collation = {"postgresql": "C", "mysql": "utf8mb4_0900_bin"}.get(connection.vendor)
        if getattr(connection, "mysql_is_mariadb", False):
            collation = "utf8mb4_nopad_bin"
        return {**super().db_parameters(connection), "collation": collation}


@ExactCharField.register_lookup
class ExactStartsWith(StartsWith):
    """Django's own reads the whole column on SQLite and MySQL, and ignores case on SQLite."""

    def as_sqlite(self, compiler: Any, connection: BaseDatabaseWrapper) -> Any:
        if not isinstance(self.rhs, str):
            return self.as_sql(compiler, connection)
        column, parameters = self.process_lhs(compiler, connection)
        return f"{column} GLOB %s", (*parameters, f"{glob.escape(self.rhs)}*")

    def as_mysql(self, compiler: Any, connection: BaseDatabaseWrapper) -> Any:
        text, parameters = self.as_sql(compiler, connection)
        return text.replace(" LIKE BINARY ", " LIKE "), parameters  # The column's collation is binary already.


class SparseIndex(models.Index):
    """An index that leaves out rows whose first column is null, where the database can."""

    def create_sql(self, model: type[models.Model], schema_editor: Any, using: str = "", **kwargs: Any) -> Any:
        partial = schema_editor.connection.features.supports_partial_indexes
        condition = models.Q((f"{self.fields[0]}__isnull", False)) if partial else None
        index = models.Index(fields=self.fields, name=self.name, condition=condition)
        return index.create_sql(model, schema_editor, using, **kwargs)


class PrimaryQuerySet(models.QuerySet[M]):
    """Reads from the default database whatever a router says: a replica's lag would break our locks and fences."""

    @property
    def db(self) -> str:
        return getattr(self, "_db", None) or DEFAULT_DB_ALIAS

    def update(self, **changes: Any) -> int:
        with sql.writing_by_index():
            return super().update(**changes)

    update.alters_data = True  # type: ignore[attr-defined]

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
