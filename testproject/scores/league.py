"""The league table, worked out from the stored matches."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from testproject.scores.models import Match


@dataclass
class Standing:
    team: str
    results: list[str] = field(default_factory=list)
    scored: int = 0
    conceded: int = 0

    def record(self, scored: int, conceded: int) -> None:
        self.results.append("W" if scored > conceded else "L" if scored < conceded else "D")
        self.scored += scored
        self.conceded += conceded

    @property
    def points(self) -> int:
        return 3 * self.results.count("W") + self.results.count("D")

    @property
    def difference(self) -> int:
        return self.scored - self.conceded


def table(matches: Iterable[Match]) -> list[Standing]:
    """Rank the teams by points, goal difference, goals and name. Only finished matches count."""
    teams: dict[str, Standing] = {}
    for match in matches:
        home, away = (teams.setdefault(team, Standing(team)) for team in (match.home, match.away))
        if match.status == Match.Status.FINISHED:
            home.record(match.home_goals, match.away_goals)
            away.record(match.away_goals, match.home_goals)
    return sorted(teams.values(), key=lambda row: (-row.points, -row.difference, -row.scored, row.team))


def summary() -> str:
    finished = list(Match.objects.filter(status=Match.Status.FINISHED))
    if not finished:
        return "No match has ended yet."
    leader, goals = table(finished)[0], sum(match.goals for match in finished)
    return f"Matches: {len(finished):,}. Goals: {goals:,}. Top: {leader.team}, on {leader.points} points."
