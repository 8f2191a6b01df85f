"""Decompression in bounded memory, which notices a stream that was cut.

gzip and deflate are always understood; brotli and zstd if their packages are installed.
"""

import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import nullcontext, suppress
from io import BytesIO
from threading import Semaphore
from typing import Protocol, TypeVar

from pulling.errors import CutBody, MalformedResponse, TooLarge

_GZIP_MAGIC = b"\x1f\x8b"
_MOST_CODINGS = 4
_INPUT_STEP = 16_384
_OUTPUT_STEP = 131_072
_ZSTD_WINDOW_BITS = 24  # HTTP allows 23.

# A brotli or zstd decoder may take 16 MB for its window, however short its input is.
_large_windows = Semaphore(2)


class Source(Protocol):
    """Bytes, or a file that is read like them."""

    def __len__(self) -> int: ...
    def __getitem__(self, part: slice, /) -> bytes: ...


S = TypeVar("S", bound=Source)


def too_large(max_bytes: int) -> TooLarge:
    return TooLarge(f"the body is too large: over max_bytes, {max_bytes:,}")


def decompress(content: bytes, content_encoding: str, max_bytes: int) -> bytes:
    """Undo a `Content-Encoding`. Words that name no compression, such as `none` or `utf-8`, are passed over."""
    return decompress_by(lambda _, pieces: _joined(pieces, max_bytes), content, content_encoding)


def decompress_by(collect: Callable[[S, Iterator[bytes]], S], content: S, content_encoding: str) -> S:
    """Do the same, and for each coding have `collect` take the compressed body and the pieces that come of it."""
    codings = content_encoding.lower().replace("x-gzip", "gzip").replace(",", " ").split()
    if len(codings) > _MOST_CODINGS:
        raise MalformedResponse("the body is compressed too many times over")
    for coding in reversed(codings):
        if coding in DECODERS:
            try:
                with nullcontext() if coding in ("gzip", "deflate") else _large_windows:
                    content = collect(content, DECODERS[coding](content))
            except tuple(_DECODING_ERRORS):
                raise MalformedResponse("the body is not compressed as its Content-Encoding says") from None
        elif coding in ("br", "zstd", "compress"):
            raise MalformedResponse(f"the body is compressed with {coding}, which was not asked for", retryable=False)
    return content


def _joined(pieces: Iterator[bytes], max_bytes: int) -> bytes:
    with BytesIO() as result:
        for piece in pieces:
            result.write(piece)
            if result.tell() > max_bytes:
                raise too_large(max_bytes)
        return result.getvalue()


def _input_at(content: Source, position: int) -> bytes:
    if position >= len(content):
        raise CutBody("the compressed body ended early")
    return content[position : position + _INPUT_STEP]


def _gzip(content: Source) -> Iterator[bytes]:
    return _inflate(content, 16 + zlib.MAX_WBITS)


def _deflate(content: Source) -> Iterator[bytes]:
    # Some servers leave out the zlib header that the standard asks for.
    head = content[:2]
    wrapped = int.from_bytes(head) % 31 == 0 and head and head[0] & 0x0F == zlib.DEFLATED
    return _inflate(content, zlib.MAX_WBITS if wrapped else -zlib.MAX_WBITS)


def _inflate(content: Source, window: int) -> Iterator[bytes]:
    position = 0
    while True:
        stream, output = zlib.decompressobj(window), b""
        while not stream.eof:
            piece = stream.unconsumed_tail if len(output) == _OUTPUT_STEP else _input_at(content, position)
            if len(output) < _OUTPUT_STEP:
                position += len(piece)
            yield (output := stream.decompress(piece, _OUTPUT_STEP))
        position -= len(stream.unused_data)
        if content[position : position + 2] != _GZIP_MAGIC:  # A gzip body may have several members.
            return


def _brotli(content: Source) -> Iterator[bytes]:
    stream, position, output = brotli.Decompressor(), 0, b""
    while not stream.is_finished():
        piece = b"" if output or not stream.can_accept_more_data() else _input_at(content, position)
        position += len(piece)
        yield (output := stream.process(piece, output_buffer_limit=_OUTPUT_STEP))


def _zstd(content: Source) -> Iterator[bytes]:
    position = 0
    while position < len(content):  # There may be several frames.
        stream = zstd.ZstdDecompressor(options={zstd.DecompressionParameter.window_log_max: _ZSTD_WINDOW_BITS})
        while not stream.eof:
            piece = _input_at(content, position) if stream.needs_input else b""
            position += len(piece)
            yield stream.decompress(piece, _OUTPUT_STEP)
        position -= len(stream.unused_data)


DECODERS: dict[str, Callable[[Source], Iterator[bytes]]] = {"gzip": _gzip, "deflate": _deflate}
_DECODING_ERRORS: list[type[Exception]] = [zlib.error]

with suppress(ImportError):
    import brotli

    if hasattr(brotli.Decompressor, "can_accept_more_data"):  # Before 1.2, its output could not be limited.
        DECODERS["br"] = _brotli
        _DECODING_ERRORS.append(brotli.error)

with suppress(ImportError):
    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    DECODERS["zstd"] = _zstd
    _DECODING_ERRORS.append(zstd.ZstdError)
