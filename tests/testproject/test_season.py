import json
import random
from collections import Counter

import pytest

from testproject.demo import invented
from testproject.demo.replay import Replay
from testproject.demo.season import BadSeason, load

GAME = {"date": "2030-08-03", "team1": "Åsh", "team2": "Birch", "score": {"ft": [2, 1]}}
BARE = {key: value for key, value in GAME.items() if key != "score"}


@pytest.fixture
def read(tmp_path):
    def read(document, encoding="utf-8"):
        text = document if isinstance(document, str) else json.dumps(document, ensure_ascii=False)
        (tmp_path / "season.json").write_text(text, encoding)
        return load(str(tmp_path / "season.json"))

    return read


@pytest.mark.parametrize(
    ("fields", "final"),
    [
        ({"score": {"ht": [1, 0], "ft": [2, 1]}}, [2, 1]),
        ({"score": {"ht": [3, 0], "ft": [2, 1]}}, [2, 1]),
        ({"score": {"ft": [1, 1], "et": [2, 2], "p": [4, 3]}}, [2, 2]),
        ({"score": {"et": [1, 0]}}, [1, 0]),
        ({"score": [0, 0]}, [0, 0]),
        ({"Score": {"FT": ["3", "0"]}}, [3, 0]),
        ({"score1": 0, "score2": 2, "score1i": 0, "score2i": 1, "score1et": None, "score2et": None}, [0, 2]),
        ({}, None),
        ({"score": {}}, None),
        ({"score": []}, None),
        ({"score": None}, None),
        ({"score": {"ht": [1, 0]}, "status": "abandoned"}, None),
        ({"score1": None, "score2": None}, None),
    ],
)
def test_each_shape_of_score_is_replayed_to_its_result(read, fields, final):
    replay = Replay(read({"matches": [BARE | fields, GAME]}), 60)

    ended = replay.match(1, elapsed=61)

    assert (ended["status"], ended["score"]) == (("finished", final) if final else ("scheduled", [0, 0]))
    assert bool(replay.fixtures(0)["matches"][0]["kickoff"]) == bool(final)


def test_a_season_may_be_arranged_in_rounds_with_teams_as_objects(read):
    season = read({"rounds": [{"name": "Final", "matches": [GAME | {"team1": {"key": "ash", "name": "Ash"}}]}]})

    assert [(game.round, game.team1) for game in season.matches] == [("Final", "Ash")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_team_is_one_team_however_it_is_typed_or_saved(read, encoding):
    season = read({"matches": [GAME, GAME | {"team1": " A\N{COMBINING RING ABOVE}SH "}]}, encoding)

    assert {game.team1 for game in season.matches} == {"Åsh"}


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ("<html>", "is not JSON"),
        ("[" * 100_000, "is not JSON"),
        ([], "expected a JSON object"),
        ({"matches": [BARE]}, "no match .* has a result"),
        ({"matches": [GAME, GAME | {"team2": " "}]}, r"matches\[1\].team2"),
        ({"matches": [GAME | {"score": {"ft": [-1, 0]}}]}, r"matches\[0\].score.ft\[0\]"),
        ({"matches": [GAME | {"score": "2-1"}]}, r"matches\[0\].score"),
        ({"matches": [GAME | {"score": {"ft": [1, 1], "et": [1, 0]}}]}, "et must include"),
        ({"matches": [GAME | {"date": "01/02/2030"}]}, "date is '01/02/2030': write dates as YYYY-MM-DD"),
    ],
    ids=range(9),
)
def test_a_malformed_season_is_refused_with_its_cause(read, document, cause):
    with pytest.raises(BadSeason, match=cause):
        read(document)


def test_in_the_invented_season_each_club_hosts_every_other_once():
    meetings = Counter((game.team1, game.team2) for game in invented.season(random.Random(1)).matches)

    assert meetings == Counter((home, away) for home in invented.CLUBS for away in invented.CLUBS if home != away)
