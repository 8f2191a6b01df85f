"""Lookups whose SQL differs between databases."""

import glob
from typing import Any

from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.models.fields.json import JSONExact
from django.db.models.lookups import In, StartsWith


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


class JSONTextExact(JSONExact):
    """Compares JSON that is stored as text by its value. MySQL would take the whole text for one JSON string."""

    def as_mysql(self, compiler: Any, connection: BaseDatabaseWrapper) -> Any:
        column, parameters = self.process_lhs(compiler, connection)
        value, more = self.process_rhs(compiler, connection)
        return f"JSON_EXTRACT({column}, '$') = {value}", (*parameters, *more)


class InByIndex(In):
    """`IN (subquery)` that looks each value up. Planned for an empty table, PostgreSQL's join would read all rows."""

    def as_postgresql(self, compiler: Any, connection: BaseDatabaseWrapper) -> Any:
        column, parameters = self.process_lhs(compiler, connection)
        subquery, more = self.process_rhs(compiler, connection)
        return f"{column} = ANY(ARRAY{subquery})", (*parameters, *more)
