"""A season squeezed into a few minutes: what the provider answers at each moment."""

import random
from datetime import UTC, datetime, timedelta
from typing import Any

from testproject.demo.season import Game, Score, Season

WARM_UP = 1
LONGEST_MATCH = 20


def goal_minutes(score: Score, side: int, dice: random.Random) -> list[int]:
    """Invent a minute for each of one side's goals, in the period that the score gives it."""
    total = score.final[side] if score.final else 0
    minutes: list[int] = []
    start = 1
    for end, so_far in ((45, score.ht), (90, score.ft), (120, score.et)):
        if so_far:
            minutes += [dice.randint(start, end) for _ in range(min(so_far[side], total) - len(minutes))]
            start = end + 1
    return minutes


class Replay:
    """Plays the season in `seconds`. Methods take `elapsed`, the seconds since it began."""

    def __init__(self, season: Season, seconds: float) -> None:
        self.name = season.name
        self.games = dict(enumerate(season.matches, start=1))
        self.length = min(seconds / 12, LONGEST_MATCH)
        dates = sorted({game.date for game in season.matches if game.score.final})
        gap = (seconds - self.length) / len(dates)
        self.kickoffs = {date: WARM_UP + index * gap for index, date in enumerate(dates)}

    def fixtures(self, elapsed: float) -> dict[str, Any]:
        now = datetime.now(UTC)

        def kickoff(game: Game) -> str | None:
            if game.score.final is None:
                return None
            return (now + timedelta(seconds=self.kickoffs[game.date] - elapsed)).isoformat()

        matches = [
            {"id": number, "round": game.round, "home": game.team1, "away": game.team2, "kickoff": kickoff(game)}
            for number, game in self.games.items()
        ]
        return {"name": self.name, "now": now.isoformat(), "matches": matches}

    def match(self, number: int, elapsed: float) -> dict[str, Any]:
        game = self.games[number]
        if game.score.final is None or elapsed < self.kickoffs[game.date]:
            return {"status": "scheduled", "minute": 0, "score": [0, 0]}
        last = 120 if game.score.et else 90
        minute = min(last, int((elapsed - self.kickoffs[game.date]) / self.length * last))
        dice = random.Random(number)
        score = [sum(goal <= minute for goal in goal_minutes(game.score, side, dice)) for side in (0, 1)]
        return {"status": "finished" if minute == last else "live", "minute": minute, "score": score}
