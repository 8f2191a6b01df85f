"""The site's own tests, which need no cluster and no network: `python testproject/manage.py test testproject`."""

import json
import logging

from django.test import TestCase

from pulling.models import ScheduledPull
from pulling.testing import SentRequest, respond
from scheduled_actions.models import ActionInstance
from scheduled_actions.testing import advance, start_cluster
from testproject.demo.replay import Replay
from testproject.demo.season import Season
from testproject.scores import league
from testproject.scores.models import Match

SEASON = """{"name": "Tiny League", "matches": [
    {"date": "2030-08-03", "team1": "Ash", "team2": "<b>Birch</b>", "score": {"ht": [1, 0], "ft": [2, 1]}},
    {"date": "2030-08-10", "team1": "Cedar", "team2": "Ash", "score": {"ft": [1, 1]}},
    {"date": "2030-08-17", "team1": "<b>Birch</b>", "team2": "Cedar"}
]}"""
RESULT = "Matches: 2. Goals: 5. Top: Ash, on 4 points."


class SeasonTests(TestCase):
    """The first match is played from second 1 to second 5, and the second from 23 to 27."""

    def setUp(self) -> None:
        logging.disable()
        self.addCleanup(logging.disable, logging.NOTSET)
        self.replay = Replay(Season.model_validate(json.loads(SEASON)), seconds=48)
        self.elapsed = 0
        start_cluster()

    def play(self, seconds: int) -> list[SentRequest]:
        """Let time pass for the provider and the site alike, and return the requests that were sent."""
        requests = []
        for _ in range(seconds):
            self.elapsed += 1
            answers = {f"/matches/{number}": self.replay.match(number, self.elapsed) for number in self.replay.games}
            answers["/fixtures"] = self.replay.fixtures(self.elapsed)
            with respond(answers) as sent:
                advance(1)
            requests += sent
        return requests

    def test_a_match_is_followed_live_and_no_longer_than_it_lasts(self) -> None:
        self.play(3)
        live = Match.objects.get(status="live")
        assert (live.home, live.minute, live.home_goals, live.away_goals) == ("Ash", 45, 1, 0)

        self.play(27)
        assert league.summary() == RESULT
        assert [scheduled.key for scheduled in ScheduledPull.objects.all()] == ["fixtures"]
        assert len(self.play(10)) == 2

    def test_matches_that_ended_while_nothing_was_pulled_are_not_missed(self) -> None:
        self.elapsed = 1000
        self.play(7)
        assert league.summary() == RESULT

    def test_the_page_shows_scores_and_keeps_names_as_text(self) -> None:
        self.play(7)
        page = self.client.get("/")
        self.assertContains(page, '<b id="score-1">2 \N{EN DASH} 1</b>', html=True)
        self.assertContains(page, "&lt;b&gt;Birch")
        self.assertNotContains(page, "<b>Birch")

    def test_the_nightly_report_keeps_the_table(self) -> None:
        Match.objects.create(id=1, home="Ash", away="Cedar", status="finished", away_goals=1)
        ScheduledPull.objects.all().cancel()
        advance(24 * 3600)
        report = ActionInstance.objects.get(name="Nightly report").executions.get()
        assert report.result == {"Cedar": 3, "Ash": 0}
