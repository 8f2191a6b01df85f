"""Marks for tests that only some databases can run."""

import pytest
from django.db import connection

on_postgresql = pytest.mark.skipif(connection.vendor != "postgresql", reason="It is about PostgreSQL.")
with_a_server = pytest.mark.skipif(connection.vendor == "sqlite", reason="SQLite has no server.")
needs_row_locks = pytest.mark.skipif(connection.vendor == "sqlite", reason="On SQLite one writer blocks all others.")
on_mysql = pytest.mark.skipif(connection.vendor != "mysql", reason="It is about MySQL and MariaDB.")
