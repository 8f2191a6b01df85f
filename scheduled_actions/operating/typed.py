"""Reads what people type."""

import json
from collections.abc import Callable, Iterable
from typing import Any

from scheduled_actions.operating.words import short


def read_json(text: str) -> Any:
    try:
        return json.loads(text.removeprefix("\ufeff"))
    except (ValueError, RecursionError) as error:
        raise ValueError(f"This is not JSON: {error}") from None


def pick(typed: str, paths: Iterable[str], kind: str, *, stored: Callable[[], bool] = bool) -> str:
    """Find a dotted path by the whole of it, or by its last name in any case.

    `stored` says whether rows have the name as it was typed, for code that is gone. It is asked last: it may be slow.
    """
    name, known = typed.strip(), sorted(set(paths))
    found = [name] if name in known else [path for path in known if name.lower() in (path.lower(), short(path).lower())]
    if len(found) > 1:
        raise ValueError(f"{name} could be {' or '.join(found)}.")
    if not (found or stored()):
        raise ValueError(f"No {kind} is named {name}. There are: {', '.join(map(short, known[:50])) or 'none'}.")
    return found[0] if found else typed
