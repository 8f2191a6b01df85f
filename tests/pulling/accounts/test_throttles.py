"""The reader of limit headers, against those of real APIs and against nonsense."""

import random
from datetime import UTC, datetime, timedelta

import pytest

from pulling.headers import Headers
from pulling.throttles import LONGEST_PAUSE, is_throttle, reports_in, seconds_asked

NOW = datetime(2027, 1, 1, 0, 0, 20, tzinfo=UTC)
EPOCH = int(NOW.timestamp())


def headers(text):
    return Headers(text.replace(" | ", "\r\n").encode())


def trio(reset, prefix="X-RateLimit", remaining=7):
    return f"{prefix}-Limit: 60 | {prefix}-Remaining: {remaining} | {prefix}-Reset: {reset}"


def read(text, now=NOW):
    reports = reports_in(headers(text), now)
    assert len({report.name for report in reports}) == len(reports)
    return [(each.remaining, round(each.resets_in, 3), each.size, each.is_for_some_feeds) for each in reports]


def openai(unit, size, remaining, reset):
    values = {"limit": size, "remaining": remaining, "reset": reset}
    return " | ".join(f"x-ratelimit-{name}-{unit}: {value}" for name, value in values.items())


# For each limit: what remains, the seconds for which that holds, its size, and whether it is for some feeds only.
SAID_TO_BE_LEFT = {
    "GitHub": (f"{trio(EPOCH + 90)} | X-RateLimit-Used: 53 | X-RateLimit-Resource: search", [(7, 90, 60, True)]),
    "GitLab": (
        f"{trio(EPOCH + 40, 'RateLimit')} | RateLimit-ResetTime: Fri, 01 Jan 2027 00:01:00 GMT",
        [(7, 40, 60, False)],
    ),
    "Shopify REST": ("X-Shopify-Shop-Api-Call-Limit: 32/40", [(8, 1, 40, False)]),
    "Shopify REST, overfull": ("X-Shopify-Shop-Api-Call-Limit: 41/40", [(0, 1, 40, False)]),
    "Shopify GraphQL, Stripe, Slack, Microsoft Graph, Google Calendar": ("Content-Type: application/json", []),
    "Discord": (
        f"{trio(EPOCH + 3.25)} | X-RateLimit-Reset-After: 2.5 | X-RateLimit-Bucket: abcd | X-RateLimit-Scope: user",
        [(7, 2.5, 60, True)],
    ),
    "Reddit": ("X-Ratelimit-Used: 4 | X-Ratelimit-Remaining: 596.0 | X-Ratelimit-Reset: 412", [(596, 412, 0, False)]),
    "X": (trio(EPOCH + 900, "x-rate-limit"), [(7, 900, 60, False)]),
    "HubSpot": (
        "X-HubSpot-RateLimit-Remaining: 99 | X-HubSpot-RateLimit-Daily: 500 | X-HubSpot-RateLimit-Daily-Remaining: 3",
        [(99, 1, 0, False), (3, 1, 500, False)],
    ),
    "Zendesk": (
        f"X-Rate-Limit: 700 | X-Rate-Limit-Remaining: 699 | {trio(41, 'ratelimit')}",
        [(699, 1, 700, False), (7, 41, 60, False)],
    ),
    "Xero": (
        "X-MinLimit-Remaining: 59 | X-DayLimit-Remaining: 0 | X-AppMinLimit-Remaining: 9999 | Retry-After: 600",
        [(59, 1, 0, False), (0, 600, 0, False), (9999, 1, 0, False)],
    ),
    "Jira": (trio("2027-01-01T00:00:50Z"), [(7, 30, 60, False)]),
    "Jira, with no seconds": (trio("2027-01-01T00:05Z"), [(7, 280, 60, False)]),
    "Jira, within this minute": (trio("2027-01-01T00:00Z"), [(7, 40, 60, False)]),
    "Mastodon": (trio("2027-01-01T00:05:00.250000Z"), [(7, 280.25, 60, False)]),
    "another zone": (trio("2027-01-01T02:00:30+02:00"), [(7, 10, 60, False)]),
    "OpenAI": (
        f"{openai('requests', 60, 59, '20ms')} | {openai('tokens', 1500, 1484, '6m0s')}",
        [(59, 0.02, 60, False), (1484, 360, 1500, False)],
    ),
    "OpenAI on Azure": (f"{openai('requests', -1, -1, 0)} | {openai('tokens', -1, -1, 0)}", []),
    "API-Football": (
        "X-RateLimit-Remaining: 9 | x-ratelimit-requests-limit: 100 | x-ratelimit-requests-remaining: 42",
        [(9, 1, 0, False), (42, 1, 100, False)],
    ),
    "IETF": ('RateLimit: "day";r=7;t=90 | RateLimit-Policy: "day";q=500;w=86400', [(7, 90, 500, False)]),
    "IETF, a list": (
        'RateLimit: "a";r=7;t=90;pk=:dXNlcg==:, "b";r=2 | RateLimit: "c";t=5;r=1',
        [(7, 90, 0, False), (2, 1, 0, False), (1, 5, 0, False)],
    ),
    "IETF, where Retry-After wins": ('RateLimit: "day";r=0;t=90 | Retry-After: 20', [(0, 20, 0, False)]),
    "IETF, malformed": ('RateLimit: "a";r=-1;t=9, "b";r=many, ;;, "c";t=9', []),
    "OpenRouter": (trio((EPOCH + 12) * 1000 + 500), [(7, 12.5, 60, False)]),
}


@pytest.mark.parametrize("api", SAID_TO_BE_LEFT)
def test_what_each_api_says_is_left(api):
    text, expected = SAID_TO_BE_LEFT[api]
    assert read(text) == read(text.replace("RateLimit", "ratelimit")) == expected


@pytest.mark.parametrize(
    ("status", "text", "throttles", "seconds"),
    [
        pytest.param(403, trio(EPOCH + 90, remaining=0), True, 90, id="GitHub"),
        pytest.param(403, f"{trio(EPOCH + 900)} | Retry-After: 60", True, 60, id="GitHub's secondary limit"),
        pytest.param(403, trio(EPOCH + 90), False, None, id="GitHub forbids"),
        pytest.param(404, trio(EPOCH + 90, remaining=0), False, None, id="the last allowed request fails"),
        pytest.param(429, trio(EPOCH + 40, "RateLimit", 0), True, 40, id="GitLab"),
        pytest.param(429, "X-Shopify-Shop-Api-Call-Limit: 40/40 | Retry-After: 2.0", True, 2, id="Shopify REST"),
        pytest.param(429, "", True, None, id="Stripe"),
        pytest.param(429, "Retry-After: 30", True, 30, id="Slack"),
        pytest.param(429, "X-RateLimit-Global: true | Retry-After: 65", True, 65, id="Discord"),
        pytest.param(429, trio(412, remaining="0.0"), True, 412, id="Reddit"),
        pytest.param(429, trio(EPOCH + 900, "x-rate-limit", 0), True, 900, id="X"),
        pytest.param(429, "X-HubSpot-RateLimit-Daily-Remaining: 0", True, None, id="HubSpot"),
        pytest.param(429, f"X-Rate-Limit-Remaining: 0 | {trio(41, 'ratelimit', 0)}", True, 41, id="Zendesk"),
        pytest.param(429, "X-Rate-Limit-Problem: day | Retry-After: 66975", True, 6 * 3600, id="Xero"),
        pytest.param(503, "Retry-After: 5", True, 5, id="Jira"),
        pytest.param(429, "Retry-After: 2.128", True, 2.128, id="Microsoft Graph"),
        pytest.param(403, "", False, None, id="Google Calendar, which says so only in the body"),
        pytest.param(429, trio("2027-01-01T00:05:00.000000Z", remaining=0), True, 280, id="Mastodon"),
        pytest.param(
            429, f"{openai('requests', 9, 8, '9m')} | {openai('tokens', 9, 0, '1.5s')}", True, 1.5, id="OpenAI"
        ),
        pytest.param(429, 'RateLimit: "a";r=0;t=9, "b";r=0;t=90, "c";r=1;t=900', True, 90, id="IETF"),
    ],
)
def test_each_apis_refusal(status, text, throttles, seconds):
    assert is_throttle(status, headers(text), NOW) == throttles
    assert not throttles or seconds_asked(headers(text), NOW) == seconds


@pytest.mark.parametrize("wrong_by", [-86_400, -3, 3, 86_400])
@pytest.mark.parametrize("reset", [EPOCH + 40, (EPOCH + 40) * 1000, "2027-01-01T00:01Z", 40])
def test_a_reset_is_measured_on_the_providers_clock(reset, wrong_by):
    text = f"{trio(reset)} | Date: Fri, 01 Jan 2027 00:00:20 GMT"
    assert read(text, NOW + timedelta(seconds=wrong_by)) == [(7, 40, 60, False)]


NOT_NUMBERS = ["soon", "-1", "nan", "inf", "1e9", "0x10", "1_0", "\N{SUPERSCRIPT TWO}", "9" * 400, "1.2.3", "5, 6"]
NOT_RESETS = [86_401, EPOCH - 60, EPOCH + 86_401, EPOCH * 10**5, "2d", "5x", "1h-5m", "2027-13-01T00:00Z"]
NOT_RESETS += ["0001-01-01T00:00+23:59", "9999-12-31T23:59-23:59", "2026-12-31T23:58Z", "2027-01-01"]


@pytest.mark.parametrize("reset", [*NOT_NUMBERS, *NOT_RESETS], ids=lambda value: ascii(value)[:30])
def test_a_reset_that_is_nonsense_is_ignored(reset):
    text = trio(reset, remaining=0)
    assert (read(text), seconds_asked(headers(text), NOW)) == ([], None)


@pytest.mark.parametrize("remaining", [*NOT_NUMBERS, ""], ids=lambda value: ascii(value)[:30])
def test_a_count_that_is_nonsense_is_ignored(remaining):
    text = trio(30, remaining=remaining)
    assert (read(text), is_throttle(403, headers(text), NOW)) == ([], False)


def test_no_garbling_of_real_headers_raises_or_is_obeyed_for_days():
    chance = random.Random(1)
    for text, _ in [*SAID_TO_BE_LEFT.values()] * 60:
        letters = list(text)
        for _ in range(chance.randint(1, 4)):
            letters[chance.randrange(len(letters))] = chance.choice([*'0919.-:;,="TZdhms\0\xe9', "", "999999"])
        garbled = headers("".join(letters))
        assert 0 <= (seconds_asked(garbled, NOW) or 0) <= LONGEST_PAUSE
        assert all(0 <= each.resets_in <= LONGEST_PAUSE and each.remaining >= 0 for each in reports_in(garbled, NOW))
