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
    assert [provider.answer("/matches/1", provider.key)[0] for _ in range(4)] == [200, 200, 200, 429]


def test_a_season_at_a_url_that_refuses_is_reported_with_the_status(provider):
    with pytest.raises(BadSeason, match="cannot be read: 401"):
        load(f"{provider.url}/season.json")
