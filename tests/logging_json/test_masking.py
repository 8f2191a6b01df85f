import sys
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from logging_json import Logger, log_context, masking
from logging_json.context import dump_context, job_context
from logging_json.masking import mask, mask_data, mask_url, remember_secret
from logging_json.secret_names import is_secret


@pytest.mark.parametrize(
    "template",
    [
        "https://<>@example.com/a",
        "postgres://<>@db:5432/scores",
        "GET /a?page=2&api_key=<>&b=1",
        "/a?key=<>",
        "/a?X-Amz-Signature=<>#top",
        "/a#access_token=<>&b=1",
        "/a?user%5Bpassword%5D=<>&b=1",
        "/login?next=%2Fa%3Ftoken%3D<>",
        "Max retries exceeded with url: /a?apiKey=<> (Caused by X)",
        "url='/a?appid=<>', status=500",
        "Authorization: <>\nHost: example.com",
        "Cookie: <>",
        "X-RapidAPI-Key: <>",
        "{'X-Api-Key': '<>', 'Accept': 'text/csv'}",
        '{"client_secret":"<>","b":1}',
        r'"{\"password\": \"<>\"}"',
        "<QueryDict: {'password': [<>]}>",
        "Login(user='ann', password=b'<>')",
        "PASSWORD = <>",
        "host=db;pwd=<>;user=ann",
        "SPORTSDATA_KEY=<>",
        "/a?b=1&amp;key=<>&amp;c=2",
        "import --no-auth --password <> --user ann",
        "Command '['import', '--api-key', '<>', '--all']' returned 1",
        "[(b'cookie', b'<>'), (b'accept', b'*/*')]",
        "<login><user>ann</user><ns:Password><></ns:Password></login>",
        "invalid header value 'Bearer <>'",
    ],
)
def test_a_secret_is_masked_and_the_rest_is_kept(template):
    masked = template.replace("<>", "***")
    assert mask(template.replace("<>", "hunter2x")) == masked
    assert mask(masked) == masked


@pytest.mark.parametrize(
    "text",
    [
        "https://ann:hun@ter2@example.com/",
        "https://ann:hun/ter2@example.com/",
        "Authorization: Digest user=hun, response=ter2",
        "Cookie: a=hun; b=ter2",
        "password='hun ter2'",
        r'password="hun\" ter2"',
        "password=hun,ter2",
        "token: Bearer hunter2",
        "/reset/MQ/hunter-" + "2e" * 16 + "/",
    ],
)
def test_no_part_of_an_awkward_secret_is_left(text):
    assert "hun" not in mask(text)
    assert "ter" not in mask(text)


@pytest.mark.parametrize(
    "text",
    [
        "http://example.com:8000/users/ann@example.com?page=2&sort=name",
        "http://[::1]:8000/a@b",
        "key=match:7 dedupe_key=a author=ann passes=412 tokens=5 status_code=200",
        "if token == expected: pass",
        "CredentialsError: none were found",
        "Basic information about the bearer of news",
        "at 12:30:45, mail ann@example.com",
    ],
)
def test_harmless_text_is_left_alone(text):
    assert mask(text) == mask_url(text) == text


def test_a_url_loses_its_userinfo_and_secret_parameters():
    assert mask_url("https://u:p@example.com/a?token=1&b=2") == "https://***@example.com/a?token=***&b=2"


def test_data_is_masked_at_any_depth_and_the_original_is_kept():
    data = {"a": [{"Password": {"x": 1}, "n": 1}], "url": "/?token=1", "headers": [["Cookie", "a"]], "token": None}
    assert mask_data(data) == {
        "a": [{"Password": "***", "n": 1}],
        "url": "/?token=***",
        "headers": [["Cookie", "***"]],
        "token": None,
    }
    assert data["a"][0]["Password"] == {"x": 1}


def test_a_remembered_secret_is_masked_in_every_spelling():
    secret = 'a b/c+"é'
    remember_secret(f"Bearer {secret}\n")
    for spelling in (secret, quote(secret), quote(secret, safe=""), quote_plus(secret).lower(), r"a b/c+\"\u00e9"):
        assert mask(f"<{spelling}>") == "<***>"
        assert mask_url(f"http://example.com/{spelling}/") == "http://example.com/***/"


def test_a_secret_is_masked_in_what_was_bound_or_logged_before_it_was_remembered(either):
    output = either()
    log = Logger("site").bind(bound="zq81xw")
    with job_context("", job="zq81xw"), log_context(context="zq81xw"):
        log.info("zq81xw", field="zq81xw")
        remember_secret("zq81xw")
        remember_secret("918273")
        log.info("zq81xw", field="zq81xw", number=918273)
        assert "zq81xw" not in dump_context()
    line = output.lines[1]
    assert {line["message"], *line["labels"].values()} == {"***"}


def test_a_secret_is_not_left_half_shown_by_a_cut(configure):
    output = configure(max_value_bytes=200)
    remember_secret("zq81xw" * 10)
    Logger("site").info("x" * 170 + "zq81xw" * 10)
    assert "zq81" not in output.text


def test_only_the_latest_secrets_are_remembered(monkeypatch):
    monkeypatch.setattr(masking, "MOST_SECRETS", 3)
    monkeypatch.setattr(masking, "KEPT_OF_EACH_SOURCE", 1)
    for value in ("standing", "first", "second", "standing", "third", "", "ab", None):
        remember_secret(value)
    assert mask("standing first second third ab") == "*** first *** *** ab"


def test_tokens_that_keep_changing_push_out_no_other_secret(monkeypatch):
    def log_in(number):
        remember_secret(f"token-{number:02}")

    monkeypatch.setattr(masking, "MOST_SECRETS", 20)
    remember_secret("standing")
    for number in range(30):
        log_in(number)
    for number in range(30):
        remember_secret(f"key-{number:02}", source=f"provider {number}")
    assert mask("standing token-00 token-29 key-00 key-29") == "*** token-00 *** *** ***"


PIECES = [*"@:=?&aA \"'\\[(<>/-,1", "://", "token", "Bearer ", "--", "%3D"]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.sampled_from(PIECES), max_size=3), st.lists(st.sampled_from(PIECES), min_size=1, max_size=4))
@pytest.mark.timeout(60)
def test_masking_ends_on_any_repeated_text(start, repeated):
    # At this size a quadratic pattern needs minutes for one example, and a linear one a few milliseconds.
    unit = "".join(repeated)
    text = "".join(start) + unit * (200_000 // len(unit)) + "\n@=/-- </( Bearer ?token=hunter2"
    assert mask(text).endswith("?token=***")


def test_long_names_are_not_kept_in_memory():
    name = "x" * 10_000 + "_token"
    references = sys.getrefcount(name)
    assert is_secret(name)
    assert sys.getrefcount(name) == references
