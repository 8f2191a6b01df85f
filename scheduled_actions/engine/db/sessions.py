"""A cluster's connections to a database server, each with its socket here and its session there."""

import os
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial, partialmethod
from typing import Any

from django.db import DEFAULT_DB_ALIAS, Error, connections

from scheduled_actions.engine.db.backends import backend

CONNECT_TIMEOUT = 5


def configure() -> None:
    """Call before a cluster's first fork. A pool cannot cross a fork, and a full one would keep heartbeats waiting."""
    for connection in connections.all():
        connection.close()
        options = connection.settings_dict["OPTIONS"]
        if options.get("pool"):
            connection.close_pool()  # type: ignore[attr-defined]
            del options["pool"]
    settings = connections[DEFAULT_DB_ALIAS].settings_dict
    settings.update(CONN_MAX_AGE=None, CONN_HEALTH_CHECKS=True)
    if backend().has_server:
        settings["OPTIONS"].setdefault("connect_timeout", CONNECT_TIMEOUT)
        wrapper: Any = type(connections[DEFAULT_DB_ALIAS])
        wrapper.get_new_connection = partialmethod(_connect, wrapper.get_new_connection)


def _connect(connection: Any, get_new_connection: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    """Note the socket for `socket_of` before Django's own first queries, which may get no answer either."""
    connect = partial(get_new_connection, connection, parameters)
    if connection.alias != DEFAULT_DB_ALIAS or connection.connection is not None:  # Or a site wants a second one.
        return connect()
    driver = backend().connect_in_time(connect, parameters.get("connect_timeout"))
    _note(connection, driver)
    return driver


def _note(connection: Any, driver: Any) -> None:
    """These are asked for now, because mysqlclient answers no other thread while a query waits."""
    descriptor = backend().descriptor_of(driver)
    connection.paceline_socket = descriptor, os.fstat(descriptor).st_ino
    connection.paceline_session_id = backend().session_id_of(driver)


def register(connection: Any, tags: list[int]) -> None:
    """Note a new connection's socket for `socket_of`, and tag its session for the backend's `end_sessions`."""
    if backend().has_server:
        _note(connection, connection.connection)
    connection.paceline_session_id = backend().open_session(connection, tags)


def id_of(connection: Any) -> int | None:
    """Return the server's id for a registered connection. There is none on SQLite, or behind a pooler."""
    return getattr(connection, "paceline_session_id", None)


@contextmanager
def socket_of(connection: Any) -> Iterator[socket.socket | None]:
    """Give any thread a duplicate of a default connection's socket, or None if it has no open one.

    Shutting the duplicate down makes a query that waits on the connection fail at once.
    """
    try:
        descriptor, inode = connection.paceline_socket
        duplicate = os.dup(descriptor)
    except (AttributeError, OSError):
        yield None
        return
    if os.fstat(duplicate).st_ino != inode:  # It was closed, and its number has been used again.
        os.close(duplicate)
        yield None
        return
    with socket.socket(fileno=duplicate) as same:
        yield same


@contextmanager
def bounded_session() -> Iterator[None]:
    """Have MySQL drop this connection, and so its locks, if its process freezes inside the block."""
    backend().bound_session()
    try:
        yield
    finally:
        with suppress(Error):
            backend().free_session()
