"""A trigger that follows a cron expression."""

import reprlib
from datetime import datetime, tzinfo
from typing import Self, Unpack

from ..base import BaseTrigger
from ..options import Options
from . import slots
from .expression import Pattern, is_hashed, parse
from .words import pattern_in_words

LONGEST_EXPRESSION = 1000


class CronTrigger(BaseTrigger):
    """Fire when the zone's wall clock matches a Unix (five fields) or Quartz (six or seven) expression."""

    kind = "cron"
    argument = "expression"

    expression: str
    _pattern: Pattern
    _hashed: bool  # The expression has an `H`.
    _bound = False

    def __init__(self, expression: str, timezone: tzinfo | str | None = None, **options: Unpack[Options]) -> None:
        if not isinstance(expression, str) or len(expression) > LONGEST_EXPRESSION:
            raise ValueError(f"expression: must be text of at most {LONGEST_EXPRESSION} characters")
        expression = " ".join(expression.removeprefix("\ufeff").split())
        try:
            pattern = parse(expression, "")
        except ValueError as error:
            raise ValueError(f"expression: {error} (in {reprlib.repr(expression)})") from None
        vars(self).update(expression=expression, _pattern=pattern, _hashed=is_hashed(expression))
        super().__init__(timezone, **options)

    def bind(self, anchor: datetime, seed: str) -> Self:
        return self._with(_pattern=parse(self.expression, seed), _bound=True) if self._hashed else self

    def _after(self, moment: datetime) -> datetime | None:
        return slots.first_after(self._pattern, self.zone, moment)

    def _last_between(self, after: datetime, until: datetime, keep: int) -> tuple[list[datetime], int]:
        latest, count = slots.last_between(self._pattern, self.zone, after, until.replace(microsecond=0), keep)
        return list(latest), count

    def _in_words(self) -> str:
        words = pattern_in_words(self._pattern)
        return f"{words}, for example: each schedule has its own H" if self._hashed and not self._bound else words
