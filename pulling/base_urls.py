"""A provider's `base_url`: the paths that may go under it, and the secrets that it may hold."""

import re
import unicodedata
from itertools import pairwise
from urllib.parse import unquote

from logging_json.secret_names import is_secret
from pulling.transport import urls
from pulling.transport.secrets import SHORTEST, Secrets, password_in

_HOST_FIRST = re.compile(r"(?:/|%5[Cc]){2}")
_PARENT = re.compile(r"\s*\.\.[\s.]*(?:[;?#\0].*)?", re.DOTALL)
_NAMELESS = re.compile(r"[\s.]*(?:;.*)?", re.DOTALL)
_PLAIN_WORD = re.compile(
    r"[A-Z]{0,4}[a-z]{2,15}(?:[A-Z][a-z]{2,15}){0,3}|[A-Z]{1,10}"  # Words.
    r"|[A-Za-z]{0,7}[0-9]?|v[0-9]+(?:[a-z]+[0-9]*)?|[0-9]{1,8}"  # Versions and dates.
)
_OWNERS = re.compile(r"(?:account|org|organi[sz]ation|project|subscription|tenant|user|workspace|zone)s", re.IGNORECASE)


def join(base: str, path: str) -> str:
    """Add a cleaned path to the whole of a base, or raise ValueError if it would lead out of it."""
    if path[:1] in ("", "?"):
        return base + ("/" if base.count("/") == 2 else "") + path
    if (".." in path or "%" in path or "//" in path) and (_HOST_FIRST.match(path) or _climbs_out(path)):
        raise ValueError("url would leave base_url, by a .. or a leading //. Check the values that go into its path.")
    return f"{base.rstrip('/')}/{path.lstrip('/')}"


def check_absolute(base: str, url: str) -> None:
    """Raise ValueError if a cleaned URL that starts as the base does would lead out of it."""
    if url.startswith(start := base.rstrip("/") + "/"):
        join(base, "/" + url.removeprefix(start).lstrip("/"))


def _climbs_out(path: str) -> bool:
    """Servers differ in what they decode and take for a slash, so count each doubtful step as one upwards."""
    depth = 0
    for segment in path.partition("?")[0].split("/"):
        while (decoded := unicodedata.normalize("NFKC", unquote(segment))) != segment:
            segment = decoded
        steps = re.split(r"[/\\]", segment)
        depth += not (_NAMELESS.fullmatch(steps[0]) or _PARENT.fullmatch(steps[0]))
        depth -= sum(bool(_PARENT.fullmatch(step)) for step in steps)
        if depth < 0:
            return True
    return False


def secrets_in(base: str) -> Secrets:
    """Return a base's password, and the segments of its path that look like tokens."""
    origin, userinfo, path = urls.split(base)
    segments = unquote(path).split("/")
    values = {each for before, each in pairwise(segments) if _looks_secret(each, before)}
    # Of Telegram's "bot123:abc", the end also turns up alone.
    values |= {value.rpartition(":")[2] for value in values} | {password_in(unquote(userinfo))}
    return Secrets(origin, frozenset(value for value in values if len(value) >= SHORTEST))


def _looks_secret(segment: str, before: str) -> bool:
    if _OWNERS.fullmatch(before):  # An id follows, which the provider's other hosts have in their paths too.
        return False
    if is_secret(before, True) or re.search("secret(?!ar|s$|man)|token(?!s?$)", segment, re.IGNORECASE):
        return True
    return not all(map(_PLAIN_WORD.fullmatch, re.split(r"[-_.~ ]", segment)))
