"""Sends prepared statements through libpq's pipeline, at a third of the CPU that a cursor takes. It needs psycopg 3.

This is the only file that uses parts of psycopg which its manual leaves out: `errors.error_from_result`,
`PGconn.notify_handler`, and a `Transformer`'s `dump_sequence`, `set_pgresult` and `load_rows`.
"""

import select
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

from psycopg import Connection, abc, errors
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq import ExecStatus, TransactionStatus

# A prepared statement's name with its values, or SQL that has none.
Command = tuple[bytes, Sequence[Any] | None]
FORMAT_SETTINGS = (b"client_encoding", b"TimeZone", b"DateStyle")


class Pipeline:
    def __init__(self, connection: Connection) -> None:
        self._connection, self._libpq = connection, connection.pgconn
        self._poll = select.poll()
        self._transformer: abc.Transformer = Transformer(connection)
        self._settings: list[bytes | None] = []

    def run(self, commands: Sequence[Command], ending: str | None) -> list[tuple[Any, ...]]:
        """Make one round trip, and return the last command's rows. An `ending` closes the open transaction."""
        begun = self._libpq.transaction_status != TransactionStatus.IDLE
        if begun or ending != "COMMIT":  # Otherwise the pipeline is a transaction by itself.
            if not (begun or self._connection.autocommit):
                commands = [(self._begin(), None), *commands]
            if ending:
                commands = [*commands, (ending.encode(), None)]
        transformer = self._current_transformer()
        dump = transformer.dump_sequence
        results = self._exchange(
            [(text, values and dump(values, [PyFormat.TEXT] * len(values))) for text, values in commands]
        )
        while (notice := self._libpq.notifies()) and (hand_over := self._libpq.notify_handler):
            hand_over(notice)  # User code may be listening.
        for result in results:
            if result.status == ExecStatus.FATAL_ERROR:
                raise errors.error_from_result(result)
        if ending:
            return []
        transformer.set_pgresult(results[-1])
        return transformer.load_rows(0, results[-1].ntuples, tuple)

    def _current_transformer(self) -> abc.Transformer:
        """A transformer is slow to warm up, so it is kept until user code changes a setting that it has read."""
        settings = list(map(self._libpq.parameter_status, FORMAT_SETTINGS))
        if settings != self._settings:
            self._transformer, self._settings = Transformer(self._connection), settings
        return self._transformer

    def _begin(self) -> bytes:
        level = self._connection.isolation_level
        return f"BEGIN ISOLATION LEVEL {level.name}".replace("_", " ").encode() if level else b"BEGIN"

    def _exchange(self, commands: Iterable[Command]) -> list[Any]:
        libpq, results = self._libpq, []
        try:
            libpq.enter_pipeline_mode()
            for text, values in commands:
                if values is None:
                    libpq.send_query_params(text, None)
                else:
                    libpq.send_query_prepared(text, values)
            libpq.pipeline_sync()
            while libpq.flush():
                self._wait(select.POLLIN | select.POLLOUT)
            while (result := self._next_result()) is None or result.status != ExecStatus.PIPELINE_SYNC:
                results += [result] if result else []
            libpq.exit_pipeline_mode()
        except BaseException as error:
            if not isinstance(error, errors.Error):  # An interrupt: what was sent must not go on to commit.
                with suppress(errors.Error):
                    self._connection.cancel()
            self._connection.close()  # It is stuck mid-way.
            raise
        return results

    def _next_result(self) -> Any:
        while self._libpq.is_busy():
            self._wait(select.POLLIN)
        if self._libpq.status:
            raise errors.OperationalError(self._libpq.error_message.decode(errors="replace"))
        return self._libpq.get_result()

    def _wait(self, events: int) -> None:
        self._poll.register(self._libpq.socket, events)
        self._poll.poll()
        self._libpq.consume_input()
