"""The fixture list is pulled slowly. Each match is pulled fast, from its kick-off until its end has been stored."""

from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.dispatch import receiver

from logging_json import Logger
from pulling import Credentials, Feed, Priority, Provider, Request, Response, Retry
from pulling.models import ScheduledPull
from scheduled_actions.signals import cluster_started
from testproject.scores.models import Match

PROVIDER_ID = 1
FIXTURES_EVERY = timedelta(seconds=5)
LIVE_EVERY = timedelta(seconds=1)

log = Logger(__name__).component("scores").provider("sportsdata")


class Sportsdata(Provider):
    base_url = settings.SCORES_URL
    rate = "100/s"
    max_in_flight = 16

    def credentials(self) -> Credentials:
        return Credentials(headers={"X-Api-Key": settings.SCORES_KEY})


class Fixtures(Feed):
    provider = Sportsdata
    priority = Priority.LOW
    stale_after = 60

    def on_response(self, response: Response) -> None:
        season = response.json()
        Match.objects.bulk_create(
            [Match(competition=season["name"], **fixture) for fixture in season["matches"]],
            update_conflicts=True,
            unique_fields=["id"],
            update_fields=["kickoff"],
        )
        # There is no lower bound, so a match that began or ended while nothing was pulled is fetched all the same.
        now = datetime.fromisoformat(season["now"])
        soon = Match.objects.filter(status=Match.Status.SCHEDULED, kickoff__lte=now + 2 * FIXTURES_EVERY)
        for number, kickoff in soon.values_list("id", "kickoff"):
            request = Request(f"/matches/{number}", properties={"match": number})
            delay = max((kickoff or now) - now, timedelta(0))
            LiveScores.schedule(f"match:{number}", request, every=LIVE_EVERY, delay=delay, replace=False)


class LiveScores(Feed):
    provider = Sportsdata
    priority = Priority.HIGHEST
    retry = Retry(times=3, delay=1)
    timeout = 10

    def on_response(self, response: Response) -> None:
        live = response.json()
        match = Match.objects.get(pk=response.request.properties["match"])
        before, was_finished = match.goals, match.status == Match.Status.FINISHED
        match.status, match.minute = live["status"], live["minute"]
        match.home_goals, match.away_goals = live["score"]
        match.save(update_fields=["status", "minute", "home_goals", "away_goals"])

        match_log = log.event_id(match.pk, provider=PROVIDER_ID)
        if match.goals != before:
            match_log.info("goal in %s", str(match), minute=match.minute, score=live["score"])
        if match.status == Match.Status.FINISHED:
            ScheduledPull.objects.filter(key=f"match:{match.pk}").cancel()
            if not was_finished:
                match_log.info("full time in %s", str(match), score=live["score"])


@receiver(cluster_started)
def follow_the_season(**_: Any) -> None:
    Fixtures.schedule("fixtures", Request("/fixtures"), every=FIXTURES_EVERY)
