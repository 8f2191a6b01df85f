import json
import math

import pytest

from pulling.response import Response

TEXT = '{"team": "Köln"}'


@pytest.mark.parametrize(
    ("content", "content_type"),
    [
        (TEXT.encode(), None),
        (TEXT.encode(), "text/plain"),
        (TEXT.encode(), "application/json; charset=nonsense"),
        (TEXT.encode("utf-8-sig"), "application/json; charset=iso-8859-1"),
        (TEXT.encode("utf-16"), "application/json"),
        (TEXT.encode("utf-16-be"), "application/json;charset=UTF-16BE"),
        (TEXT.encode("latin-1"), 'application/json; Charset="ISO-8859-1"'),
    ],
)
def test_a_body_follows_its_bom_else_its_charset_else_utf8(content, content_type):
    response = Response(200, {"content-type": content_type} if content_type else {}, content)
    assert (response.text, response.json()) == (TEXT, {"team": "Köln"})


def test_a_declared_charset_holds_even_where_the_bytes_would_pass_for_utf8():
    assert Response(200, {"Content-Type": "text/json; charset=latin1"}, b'"\xc3\xa9"').json() == "Ã©"


@pytest.mark.parametrize("value", [2**64, -(2**63) - 1, 10**40, math.inf, "\ud83d", 0.1234567890123456789, 2**63])
def test_json_keeps_what_a_fast_parser_would_round_or_refuse(value):
    [parsed] = Response(content=json.dumps([value]).encode()).json()
    assert (parsed, type(parsed)) == (value, type(value))


def test_json_takes_nan_and_a_bare_tab():
    number, text = Response(content=b'[NaN, "a\tb"]').json()
    assert (math.isnan(number), text) == (True, "a\tb")


@pytest.mark.parametrize("content", [b"", b"<html>", b'{"a": 1', TEXT.encode("latin-1")])
def test_json_refuses_what_it_could_only_guess_at(content):
    with pytest.raises((json.JSONDecodeError, UnicodeDecodeError)):
        Response(content=content).json()


def test_text_marks_invalid_bytes():
    assert Response(content=b"K\xf6ln").text == "K\ufffdln"


def test_a_response_survives_being_stored():
    response = Response(201, b"HTTP/1.1 201 X\r\nA: 1\r\na: 2\r\n\r\n", b"\0\xff", "https://a.test/", 0.5)
    back = Response.from_json(json.loads(json.dumps(response.to_json())))
    assert (back.status, back.content, back.url, back.elapsed) == (201, b"\0\xff", "https://a.test/", 0.5)
    assert back.headers.get_all("A") == ["1", "2"]
