"""Records as text for a terminal."""

import json
import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any

from scheduled_actions.operating import words

Record = dict[str, Any]
WIDEST_CELL = 70
_CONTROL = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out control characters, so that stored text cannot drive the terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def table(records: Sequence[Record], columns: Sequence[str]) -> Iterator[str]:
    rows = [[name.upper() for name in columns], *([_cell(record[name]) for name in columns] for record in records)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        yield "  ".join(map(str.ljust, row, widths)).rstrip()


def detail(record: Record) -> Iterator[str]:
    width = max(map(len, record)) + 2
    for name, value in record.items():
        if value not in (None, "", [], {}):
            yield f"{name}:".ljust(width) + printable(_whole(value)).replace("\n", "\n" + " " * width)


def _cell(value: Any) -> str:
    if value in (None, ""):
        return "-"
    if isinstance(value, datetime):
        return words.relative(value)
    text = printable(" ".join(f"{round(value, 3) if isinstance(value, float) else value}".partition("\n")[0].split()))
    return text if len(text) <= WIDEST_CELL else f"{text[: WIDEST_CELL - 3]}..."


def _whole(value: Any) -> str:
    if isinstance(value, datetime):
        return f"{value.isoformat(' ', 'seconds')} ({words.relative(value)})"
    if isinstance(value, dict | list):
        return json.dumps(value, indent=2, ensure_ascii=False, default=str)
    return str(value).rstrip()
