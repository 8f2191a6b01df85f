import gzip
import random
import tracemalloc
import zlib

import pytest

from pulling import errors
from pulling.transport.compression import decompress

BODY = random.Random(1).randbytes(40_000) * 2
CODED = {
    "gzip": ("GZIP", gzip.compress(BODY)),
    "two members": ("x-gzip", gzip.compress(BODY[:9]) + gzip.compress(BODY[9:])),
    "deflate": ("deflate", zlib.compress(BODY)),
    "bare deflate": ("deflate", zlib.compress(BODY, wbits=-15)),
    "stacked": ("deflate, gzip", gzip.compress(zlib.compress(BODY))),
}
every_coding = pytest.mark.parametrize(("coding", "content"), CODED.values(), ids=CODED)


@every_coding
def test_a_body_is_restored(coding, content):
    assert decompress(content, coding, 100_000) == BODY


@every_coding
def test_a_cut_stream_is_noticed(coding, content):
    with pytest.raises(errors.CutBody):
        decompress(content[:-1], coding, 100_000)


@every_coding
def test_one_byte_too_many_is_too_large(coding, content):
    with pytest.raises(errors.TooLarge):
        decompress(content, coding, len(BODY) - 1)


def test_a_bomb_is_stopped_in_bounded_memory():
    bomb = gzip.compress(bytes(40_000_000), compresslevel=1)
    tracemalloc.start()
    try:
        with pytest.raises(errors.TooLarge):
            decompress(bomb, "gzip", 1_000_000)
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("coding", ["identity", "none", "UTF-8", ""])
def test_a_word_that_names_no_compression_is_passed_over(coding):
    assert decompress(b"plain", coding, 10) == b"plain"


@pytest.mark.parametrize("coding", ["br", "zstd", "gzip," * 5])
def test_what_cannot_be_undone_is_not_handed_over(coding):
    with pytest.raises(errors.MalformedResponse):
        decompress(b"x", coding, 10)
