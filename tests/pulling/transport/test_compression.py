import gzip
import random
import subprocess
import sys
import tracemalloc
import zlib
from functools import partial

import brotli
import pytest

from pulling import errors
from pulling.transport.compression import decompress, zstd

BODY = random.Random(1).randbytes(40_000) * 2
CODED = {
    "gzip": ("GZIP", gzip.compress(BODY)),
    "two members": ("x-gzip", gzip.compress(BODY[:9]) + gzip.compress(BODY[9:])),
    "deflate": ("deflate", zlib.compress(BODY)),
    "bare deflate": ("deflate", zlib.compress(BODY, wbits=-15)),
    "brotli": ("br", brotli.compress(BODY, quality=1)),
    "zstd": ("zstd", zstd.compress(BODY)),
    "two frames": ("zstd", zstd.compress(BODY[:9]) + zstd.compress(BODY[9:])),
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


COMPRESSORS = {
    "gzip": partial(gzip.compress, compresslevel=1),
    "deflate": partial(zlib.compress, wbits=-15),
    "br": partial(brotli.compress, quality=1),
    "zstd": zstd.compress,
}


@pytest.mark.parametrize("coding", COMPRESSORS)
@pytest.mark.parametrize("size", [1, 131_071, 131_072, 131_073, 262_144, 1_000_000])
def test_a_body_that_grows_by_many_steps_is_restored(coding, size):
    for content in (bytes(size), (BODY[:5000] + bytes(50_000)) * (size // 55_000 + 1)):
        assert decompress(COMPRESSORS[coding](content), coding, len(content)) == content


def test_a_coding_whose_package_is_missing_is_not_asked_for():
    code = "import sys; sys.modules['brotli'] = None; from pulling.transport.outgoing import DEFAULT_HEADERS as h;"
    result = subprocess.run([sys.executable, "-c", code + "print(h['Accept-Encoding'])"], capture_output=True)
    assert result.stdout == b"gzip, deflate, zstd\n"


@pytest.mark.parametrize("coding", COMPRESSORS)
def test_a_bomb_is_stopped_in_bounded_memory(coding):
    bomb = COMPRESSORS[coding](bytes(40_000_000))
    tracemalloc.start()
    try:
        with pytest.raises(errors.TooLarge):
            decompress(bomb, coding, 1_000_000)
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("coding", ["identity", "none", "UTF-8", ""])
def test_a_word_that_names_no_compression_is_passed_over(coding):
    assert decompress(b"plain", coding, 10) == b"plain"


@pytest.mark.parametrize("coding", ["br", "zstd", "compress", "gzip," * 5])
def test_what_cannot_be_undone_is_not_handed_over(coding):
    with pytest.raises(errors.MalformedResponse):
        decompress(b"\xff" * 20, coding, 10)
