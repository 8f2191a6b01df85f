"""A season in openfootball's JSON format, read from a file or a URL."""

import datetime
import json
import unicodedata
from pathlib import Path
from typing import Annotated, Any, Self

import requests
import urllib3
from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, ValidationError, model_validator

MAX_BYTES = 10_000_000


class BadSeason(ValueError):
    """The message is one line that names the cause."""


def _tidy(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).split())


def _name_of(team: Any) -> Any:
    return team.get("name") if isinstance(team, dict) else team


def _as_date(value: Any) -> datetime.date:
    try:
        return datetime.datetime.fromisoformat(str(value).strip()).date()
    except ValueError:
        raise ValueError("write dates as YYYY-MM-DD") from None


Name = Annotated[str, Field(max_length=200), AfterValidator(_tidy)]
Team = Annotated[Name, Field(min_length=1), BeforeValidator(_name_of)]
Goals = Annotated[int, Field(ge=0, le=200)]
Result = tuple[Goals, Goals]


class Record(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _read(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            raise ValueError("expected a JSON object")
        given = {key.strip().lower(): value for key, value in data.items() if value not in (None, [])}
        return cls.from_other_layouts(given)

    @classmethod
    def from_other_layouts(cls, data: dict[str, Any]) -> dict[str, Any]:
        """Rewrite the other layouts that openfootball has published."""
        return data


class Score(Record):
    """Running totals at half time, full time and after extra time. A shoot-out adds no goals."""

    ht: Result | None = None
    ft: Result | None = None
    et: Result | None = None

    @property
    def final(self) -> Result | None:
        return self.et or self.ft

    @model_validator(mode="after")
    def _extra_time_includes_full_time(self) -> Self:
        if self.et and self.ft and (self.et[0] < self.ft[0] or self.et[1] < self.ft[1]):
            raise ValueError("et must include the goals of ft")
        return self


class Game(Record):
    round: Name = ""
    date: Annotated[datetime.date, BeforeValidator(_as_date)]
    team1: Team
    team2: Team
    score: Score = Score()

    @classmethod
    def from_other_layouts(cls, data: dict[str, Any]) -> dict[str, Any]:
        if isinstance(data.get("score"), list):
            data["score"] = {"ft": data["score"]}
        elif "score1" in data or "score2" in data:
            data["score"] = {
                period: [data.get(f"score1{suffix}"), data.get(f"score2{suffix}")]
                for period, suffix in {"ht": "i", "ft": "", "et": "et"}.items()
                if f"score1{suffix}" in data or f"score2{suffix}" in data
            }
        return data


class Round(Record):
    name: Name = ""
    matches: list[Game] = []


class Season(Record):
    name: Name = "Football"
    matches: list[Game] = []
    rounds: list[Round] = []

    @model_validator(mode="after")
    def _gather(self) -> Self:
        for each in self.rounds:
            self.matches += [game.model_copy(update={"round": each.name}) for game in each.matches]
        if not any(game.score.final for game in self.matches):
            raise ValueError('no match under "matches" or "rounds" has a result to replay')
        spellings: dict[str, str] = {}
        for game in self.matches:
            game.team1, game.team2 = (spellings.setdefault(team.casefold(), team) for team in (game.team1, game.team2))
        return self


def load(source: str) -> Season:
    try:
        content = _fetch(source.strip())
    except (OSError, ValueError, urllib3.exceptions.HTTPError) as error:
        raise BadSeason(f"cannot be read: {getattr(error, 'strerror', None) or error}") from error
    if len(content) > MAX_BYTES:
        raise BadSeason(f"is over {MAX_BYTES:,} bytes long")
    try:
        return Season.model_validate(json.loads(content))
    except ValidationError as error:
        first = error.errors()[0]
        place = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in first["loc"]).lstrip(".")
        cause = first["msg"].removeprefix("Value error, ")
        if isinstance(first["input"], str | int | float):
            place += f" is {first['input']!r:.40}"
        raise BadSeason(f"is not an openfootball season: {place or 'the document'}: {cause}") from error
    except (ValueError, RecursionError) as error:
        raise BadSeason(f"is not JSON: {error}") from error


def _fetch(source: str) -> bytes:
    if not source.lower().startswith(("http://", "https://")):
        with Path(source).expanduser().open("rb") as file:
            return file.read(MAX_BYTES + 1)
    try:
        with requests.get(source, timeout=20, stream=True) as response:
            response.raise_for_status()
            return response.raw.read(MAX_BYTES + 1, decode_content=True)
    except requests.ConnectionError as error:
        raise OSError("no connection to its server") from error
