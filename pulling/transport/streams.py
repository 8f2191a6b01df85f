"""Bodies that go to a file as they arrive, and are never whole in memory."""

import io
import os
import tempfile
import zlib
from collections.abc import Iterable
from contextlib import ExitStack, closing
from typing import IO

from pulling.errors import PullError
from pulling.transport import resources
from pulling.transport.body import Body
from pulling.transport.compression import decompress_by, too_large


class BodyFile:
    """A temporary file that can be sliced like bytes. It has no name, so not even a kill leaves it behind."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=0, prefix="paceline-")  # noqa: SIM115
        self._size = 0
        self.checksum = 0

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, part: slice) -> bytes:
        first, end, _ = part.indices(self._size)
        pieces = []
        while first < end and (piece := os.pread(self._file.fileno(), end - first, first)):
            pieces.append(piece)
            first += len(piece)
        return b"".join(pieces)

    def append(self, data: bytes) -> None:
        rest = memoryview(data)
        try:
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            if resources.is_shortage(error):
                raise
            raise PullError(f"the body cannot be written to a temporary file: {error.strerror}") from None
        self._size, self.checksum = self._size + len(data), zlib.crc32(data, self.checksum)

    def reader(self) -> IO[bytes]:
        """Return a file for the site's code, which may close it."""
        self._file.seek(0)
        return _Reader(self._file)

    def close(self) -> None:
        self._file.close()


class _Reader(io.BufferedReader):
    """Leaves the file under it open. Once that is closed, this fails, and never reads a reused descriptor."""

    def close(self) -> None:
        pass


class StreamBody(Body):
    """Its buffer holds only what has come since the last write to its file."""

    _file: BodyFile | None = None

    def keep_in_budget(self, *, repeatable: bool) -> None:
        self._flush()

    def with_spooled(self) -> bytes:
        return self._flush()[:]

    def discard(self) -> None:
        if self._file is not None:
            self._file.close()
        self._file, self.is_counted = None, False

    def into_file(self, content_encoding: str, max_bytes: int) -> BodyFile:
        """Give up the whole body, decompressed. The caller must close it."""
        with ExitStack() as files:  # It closes them only after an error.
            file, self._file = files.enter_context(closing(self._flush())), None

            def decode(source: BodyFile, pieces: Iterable[bytes]) -> BodyFile:
                decoded = files.enter_context(closing(BodyFile()))
                for piece in pieces:
                    decoded.append(piece)
                    _check_size(decoded, max_bytes)
                source.close()
                return decoded

            if len(file):
                file = decompress_by(decode, file, content_encoding)
            _check_size(file, max_bytes)
            files.pop_all()
        return file

    def _flush(self) -> BodyFile:
        if self._file is None:
            self._file, self.is_counted = BodyFile(), True
        self._file.append(self.getvalue())
        self.spooled = len(self._file)
        self.seek(0)
        self.truncate()
        return self._file


def _check_size(file: BodyFile, max_bytes: int) -> None:
    if len(file) > max_bytes:
        raise too_large(max_bytes)
