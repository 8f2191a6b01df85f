"""Follows an execution until it ends."""

import time
from collections.abc import Iterator
from typing import NamedTuple

from django.db import reset_queries

from logging_json.masking import mask_data
from scheduled_actions.models import Execution
from scheduled_actions.operating import executions, words

LOOK_EVERY = 0.2


class News(NamedTuple):
    """An execution as it now is, with what has changed since the last look."""

    execution: Execution
    lines: list[str]
    progress: str


def follow(pk: int) -> Iterator[News]:
    shown: list[str] = []
    done = None
    while execution := Execution.objects.filter(pk=pk).first():
        lines = mask_data(execution.log).splitlines()
        progress = "" if execution.progress_done == done else executions.progress_of(execution)
        yield News(execution, unseen(shown, lines), progress)
        if execution.status not in Execution.LIVE:
            return
        shown, done = lines, execution.progress_done
        time.sleep(LOOK_EVERY)
        reset_queries()
    raise ValueError(words.absent(Execution, pk))


def unseen(shown: list[str], lines: list[str]) -> list[str]:
    """Return a log's new lines. A long log loses its middle, so the place is then found by the last line shown."""
    same = next((index for index, pair in enumerate(zip(shown, lines, strict=False)) if pair[0] != pair[1]), len(shown))
    rest = lines[same:]
    return rest[rest.index(shown[-1]) + 1 :] if same < len(shown) and shown[-1] in rest else rest
