from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import never_cache

from pulling.models import ScheduledPull
from testproject.scores import league
from testproject.scores.feeds import LiveScores
from testproject.scores.models import Match


@never_cache
def scoreboard(request: HttpRequest) -> HttpResponse:
    matches = list(Match.objects.exclude(kickoff=None))
    finished = [match for match in matches if match.status == Match.Status.FINISHED]
    context = {
        "matches": matches,
        "live": [match for match in matches if match.status == Match.Status.LIVE],
        "finished": finished,
        "latest": finished[:-11:-1],
        "goals": sum(match.goals for match in matches),
        "table": league.table(matches),
        "followed": ScheduledPull.objects.filter(key__startswith="match:").count(),
        "pulls": LiveScores.statistics().succeeded,
    }
    return render(request, "scores/page.html", context)
