"""Reads what people type."""

import json
from collections.abc import Iterable
from typing import Any

from scheduled_actions.operating.words import short


def read_json(text: str) -> Any:
    try:
        return json.loads(text.removeprefix("\ufeff"))
    except (ValueError, RecursionError) as error:
        raise ValueError(f"This is not JSON: {error}") from None


def pick(typed: str, paths: Iterable[str], kind: str) -> str:
    """Find a dotted path by the whole of it, or by its last name in any case."""
    typed, known = typed.strip(), sorted(set(paths))
    found = (
        [typed] if typed in known else [path for path in known if typed.lower() in (path.lower(), short(path).lower())]
    )
    if len(found) > 1:
        raise ValueError(f"{typed} could be {' or '.join(found)}.")
    if not found:
        raise ValueError(f"No {kind} is named {typed}. There are: {', '.join(map(short, known[:50])) or 'none'}.")
    return found[0]
