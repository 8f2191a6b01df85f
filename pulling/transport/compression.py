"""Decompression in bounded memory, which notices a stream that was cut."""

import zlib
from io import BytesIO

from pulling.errors import CutBody, MalformedResponse, TooLarge

_GZIP_MAGIC = b"\x1f\x8b"
_MOST_CODINGS = 4
_STEP = 16384


def too_large(max_bytes: int) -> TooLarge:
    return TooLarge(f"the body is too large: over max_bytes, {max_bytes:,}")


def decompress(content: bytes, content_encoding: str, max_bytes: int) -> bytes:
    """Undo a `Content-Encoding`. Words that name no compression, such as `none` or `utf-8`, are passed over."""
    codings = content_encoding.lower().replace(",", " ").split()
    if len(codings) > _MOST_CODINGS:
        raise MalformedResponse("the body is compressed too many times over")
    for coding in reversed(codings):
        if coding in ("gzip", "x-gzip"):
            content = _inflate(content, 16 + zlib.MAX_WBITS, max_bytes)
        elif coding == "deflate":
            # Some servers leave out the zlib header that the standard asks for.
            wrapped = int.from_bytes(content[:2]) % 31 == 0 and content[:1] and content[0] & 0x0F == zlib.DEFLATED
            content = _inflate(content, zlib.MAX_WBITS if wrapped else -zlib.MAX_WBITS, max_bytes)
        elif coding in ("br", "zstd", "compress"):
            raise MalformedResponse(f"the body is compressed with {coding}, which was not asked for", retryable=False)
    return content


def _inflate(content: bytes, window: int, max_bytes: int) -> bytes:
    result, position = BytesIO(), 0
    while True:
        stream = zlib.decompressobj(window)
        while not stream.eof:
            piece = content[position : position + _STEP]
            if not piece:
                raise CutBody("the compressed body ended early")
            try:
                result.write(stream.decompress(piece, max_bytes + 1 - result.tell()))
            except zlib.error:
                raise MalformedResponse("the body is not compressed as its Content-Encoding says") from None
            if result.tell() > max_bytes:
                raise too_large(max_bytes)
            position += len(piece) - len(stream.unused_data)
        # A gzip body may have several members.
        if not content.startswith(_GZIP_MAGIC, position):
            return result.getvalue()
