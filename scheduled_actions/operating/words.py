"""Times, counts and errors, short enough to take in at a glance."""

import re
from datetime import datetime

from django.db.models import Model

from logging_json.masking import mask
from scheduled_actions.engine import clock

SUMMARY_LENGTH = 200


def span(seconds: float) -> str:
    """Round a duration to its leading units, such as "4.2 s" or "2 h 5 min"."""
    if seconds < 0.9995:
        return f"{max(seconds, 0) * 1000:.0f} ms"
    if seconds < 9.95:
        return f"{round(seconds, 1):g} s"
    whole = round(seconds)
    for unit, size, lesser, lesser_size in (("d", 86_400, "h", 3600), ("h", 3600, "min", 60), ("min", 60, "s", 1)):
        if whole >= size:
            amount, rest = whole // size, whole % size // lesser_size
            return f"{amount:,} {unit} {rest} {lesser}" if rest and amount < 10 else f"{amount:,} {unit}"
    return f"{whole} s"


def relative(moment: datetime) -> str:
    ahead = moment.timestamp() - clock.time()
    if abs(ahead) < 1:
        return "now"
    return f"in {span(round(ahead))}" if ahead > 0 else f"{span(round(-ahead))} ago"


def since(moment: datetime) -> str:
    return span(round(clock.time() - moment.timestamp()) or 1)


def counted(count: int, noun: object) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 'es' if str(noun).endswith('ch') else 's'}"


def absent(model: type[Model], pk: object) -> str:
    return f"There is no {model._meta.verbose_name} #{pk}."


def summary(error: str) -> str:
    """Return an error's first line, masked, and without the module of its class."""
    line = re.sub(r"^(?:\w++\.)++(?=\w++: )", "", mask(error.strip().partition("\n")[0]))
    return line if len(line) <= SUMMARY_LENGTH else f"{line[: SUMMARY_LENGTH - 1]}…"


def sentence(text: str) -> str:
    """End a text with a full stop, unless it is empty or has one."""
    return text if not text or text.endswith((".", "!", "?", "…")) else f"{text}."


def short(path: str) -> str:
    """Return the last name of a dotted path. Anything else, such as an origin, stays whole."""
    return path.rpartition(".")[2] if path.replace(".", "").isidentifier() else path


def subject(error: ValueError) -> str:
    """Return the field that one of our own messages is about, which is its first word."""
    return re.split(r"\W", str(error), maxsplit=1)[0]
