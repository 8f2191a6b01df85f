"""The default season: invented clubs, each meeting every other at home and away."""

import datetime
import random

from testproject.demo.season import Game, Score, Season

CLUBS = [
    f"{town} {suffix}"
    for suffix, towns in {
        "United": ["Alderwick", "Fenmouth", "Kestrel Bay", "Oakmarsh"],
        "Rovers": ["Brackenford", "Glimmerdale", "Larkhollow", "Pennyfold"],
        "Athletic": ["Cinderby", "Heronsgate", "Mistlecombe", "Quillhaven"],
        "Town": ["Dunmarrow", "Ironmere", "Nettlewold", "Rookstead"],
    }.items()
    for town in towns
]


def season(dice: random.Random) -> Season:
    clubs = dice.sample(CLUBS, len(CLUBS))
    skill = {club: dice.uniform(0.07, 0.2) for club in clubs}

    def goals(club: str) -> int:
        return sum(dice.random() < skill[club] for _ in range(10))

    games = []
    for week in range(2 * (len(clubs) - 1)):
        date = datetime.date(2030, 8, 3) + datetime.timedelta(weeks=week)
        for seat in range(len(clubs) // 2):
            # An odd number of weeks lies between a pair's meetings, so the second has the ends swapped.
            home, away = (clubs[seat], clubs[-1 - seat])[:: 1 if week % 2 else -1]
            score = Score(ft=(goals(home), goals(away)))
            games.append(Game(round=f"Matchday {week + 1}", date=date, team1=home, team2=away, score=score))
        clubs.insert(1, clubs.pop())
    return Season(name="The Invented League", matches=games)
