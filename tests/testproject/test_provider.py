import random

import pytest
import requests

from testproject.demo import invented
from testproject.demo.launcher import serving
from testproject.demo.provider import StandIn
from testproject.demo.replay import Replay
from testproject.demo.season import BadSeason, load


@pytest.fixture
def provider():
    with StandIn(Replay(invented.season(random.Random(1)), 600), per_second=3) as server, serving(server):
        yield server


def test_the_fixture_list_needs_the_key_and_carries_no_scores(provider):
    assert requests.get(f"{provider.url}/fixtures").status_code == 401

    matches = requests.get(f"{provider.url}/fixtures", headers={"X-Api-Key": provider.key}).json()["matches"]

    assert {field for match in matches for field in match} == {"id", "round", "home", "away", "kickoff"}


def test_requests_beyond_the_rate_are_refused(provider):
    assert [provider.answer("/matches/1", provider.key, {}).status for _ in range(4)] == [200, 200, 200, 429]


@pytest.fixture
def token(provider):
    answer = requests.post(f"{provider.url}/shops/token", {"refresh_token": provider.shops.grant("acorn")})
    return f"Bearer {answer.json()['access_token']}"


def test_orders_come_in_pages_and_leave_out_the_deleted(provider, token):
    first = provider.answer("/shops/orders", token, {}).document
    second = provider.answer("/shops/orders", token, {"after": str(first["next"])}).document

    numbers = [order["id"] for order in first["results"] + second["results"]]
    assert numbers == [number for number in range(1, 106) if number % 20 != 7]
    assert provider.answer("/shops/orders", token, {"since": "soon"}).status == 400


def test_a_revoked_shop_has_both_its_tokens_refused(provider, token):
    form = {"refresh_token": provider.shops.refresh_tokens["acorn"]}
    provider.shops.revoke("acorn")

    assert provider.answer("/shops/orders", token, {}).status == 401
    assert provider.answer("/shops/token", "", form).document == {"error": "invalid_grant"}


def test_each_fault_changes_the_answer(provider, token):
    def answer(*faults):
        provider.faults = set(faults)
        return provider.answer("/shops/orders", token, {})

    assert answer("outage").status == 503
    assert set(answer("format").document) == {"items", "next"}
    assert answer("throttle").retry_after
    assert set(answer().document) == {"results", "next"}


def test_a_season_at_a_url_that_refuses_is_reported_with_the_status(provider):
    with pytest.raises(BadSeason, match="cannot be read: 401"):
        load(f"{provider.url}/season.json")
