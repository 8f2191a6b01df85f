from scheduled_actions import CronTrigger, ExecutionContext, action
from testproject.scores import league
from testproject.scores.models import Match


@action(name="Nightly report", group="Scores", trigger=CronTrigger("30 2 * * *", timezone="Europe/Madrid"), timeout=60)
def nightly_report(context: ExecutionContext) -> dict[str, int]:
    """Log how the season stands, and keep each team's points as the result."""
    context.log.info("%s", league.summary())
    return {row.team: row.points for row in league.table(Match.objects.all())}
