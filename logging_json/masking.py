"""Take secrets out of text, URLs and data. Every pattern takes time linear in the text."""

import json
import re
import sys
import threading
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from typing import Any
from urllib.parse import quote, quote_plus

from .forks import after_fork
from .secret_names import add_names, is_secret

__all__ = ["MASK", "mask", "mask_data", "mask_url", "remember_secret"]

MASK = "***"
SHORTEST_SECRET = 4
MOST_SECRETS = 512
KEPT_OF_EACH_SOURCE = 16
_LONGEST_SECRET = 8192
_DEEPEST = 50

# The second branch takes a password with an unescaped "/", "?" or "#", but not a port followed by a path.
_USERINFO = re.compile(r"""://(?:[^\s/?#"]*@|[^\s/?#:@"\[]*+:(?!\d*+[/?#])[^\s@"]{1,256}+@)""")
_SCHEME = re.compile(
    r"\b((?:[Bb]earer|BEARER|Basic) ++)(?:(?=.[a-z]*+[A-Z\d_=+/-])[\w.~+/=-]{6,}+|[\w.~+/=-]{16,}+)",
)
_RESET_LINK = re.compile(r"(?<=/)[0-9a-z]{6}-[0-9a-f]{32}\b")
_NAME = re.compile(r"""(?<![\w-])([\w-]++)\\*+["']?(?:\]|%5[Dd])?[ \t]*+(=>|=(?!=)|:(?!//)|%3[Dd])[ \t]*+""")
# A command's option, with its value as the next word or the next item of a list; and the first of a pair.
_OPTION = re.compile(r"""(?<![\w-])--([\w-]++)( ++(?!-)|["'], *+(?!["']-))""")
_PAIR = re.compile(r"""\(b?["']([\w-]++)(["'], *+)(?=b?["'])""")
_ELEMENT = re.compile(r"<([\w:-]++)>[^<]++(?=</)")
_QUERY_VALUE = re.compile(r"""(?:[^\s&#"']|'(?=\w))++""")
_REST_OF_LINE = re.compile(r"[^\r\n]++")
_VALUE = re.compile(
    r"""b?"((?:[^"\\\n]|\\.)*+)|b?'((?:[^'\\\n]|\\.)*+)|\\++["']((?:[^\\\n]|\\++(?!["']))*+)"""
    r"""|\[([^\]\n]*+)|\{([^}\n]*+)|\(([^)\n]*+)"""
    r"""|((?:(?i:bearer|basic|token) ++)?(?:[^\s,;&"']|[,;&"'](?![\w-]++=)(?=\w))++)"""
)

_remembered: dict[tuple[Hashable, str], set[str]] = {}  # Spellings by source and secret, the oldest first.
_spellings: tuple[str, ...] = ()  # Longest first, so that a secret which holds another is masked whole.
shortest = float("inf")
_remembering = threading.RLock()
harmless: set[str] = set()  # Short texts found to need no masking, for most messages and values recur.
generation = 0  # Goes up with each new secret: text masked under an older number must be masked again.


def mask(text: str) -> str:
    """Mask remembered secrets, URLs' userinfo, bearer tokens and values that follow a secret-looking name."""
    if len(text) >= shortest:
        for spelling in _spellings:
            if spelling in text:
                text = text.replace(spelling, MASK)
    if "@" in text:
        text = _USERINFO.sub(f"://{MASK}@", text)
    if "=" in text or ":" in text or "%3" in text:
        text = _mask_named_values(_NAME, text)
    if len(text) > 7:
        if "earer " in text or "Basic " in text or "BEARER " in text:
            text = _SCHEME.sub(rf"\1{MASK}", text)
        if "--" in text:
            text = _mask_named_values(_OPTION, text)
        if "(" in text:
            text = _mask_named_values(_PAIR, text)
        if "</" in text:
            text = _ELEMENT.sub(lambda found: f"<{found[1]}>{MASK}" if is_secret(found[1]) else found[0], text)
        if "-" in text and "/" in text:
            text = _RESET_LINK.sub(MASK, text)
    return text


def mask_url(url: str) -> str:
    """Mask a URL's userinfo, its secret-looking parameters and remembered secrets."""
    if "?" in url or "@" in url or "=" in url:
        return mask(url)
    for spelling in _spellings:
        if spelling in url:
            return mask(url)
    return url


def mask_data(value: Any) -> Any:
    """Return a copy of nested data with its strings masked, and the values of secret-looking keys replaced."""
    return _mask_data(value, ())


def remember_secret(value: str | bytes | None, *, source: Hashable = None) -> None:
    """Mask this literal value from now on in this process, plain, URL-encoded or escaped.

    Values under four characters are ignored, and repeating one is cheap. Past 512 values, the `source` that has given
    the most loses its oldest, so tokens that keep changing push out no other secret. By default it is the caller.
    """
    global _spellings, shortest, generation, harmless
    text = value.decode(errors="replace") if isinstance(value, bytes) else "" if value is None else str(value)
    text = text.strip()[:_LONGEST_SECRET]
    if len(text) < SHORTEST_SECRET:
        return
    key = source or sys._getframe(1).f_code, text
    with _remembering:
        known = _remembered.pop(key, None)
        _remembered[key] = known or _spell(text)
        if known:
            return
        if len(_remembered) > MOST_SECRETS:
            _forget_one()
        _spellings = tuple(sorted(set().union(*_remembered.values()), key=len, reverse=True))
        shortest = len(_spellings[-1])
        harmless = set()  # Not cleared: a thread that is still masking may add to the old one.
        generation += 1


def add_secret_names(names: Iterable[str]) -> None:
    global generation, harmless
    add_names(names)
    with _remembering:
        harmless = set()
        generation += 1


def _forget_one() -> None:
    ((largest, count),) = Counter(source for source, _ in _remembered).most_common(1)
    if count > KEPT_OF_EACH_SOURCE:
        del _remembered[next(key for key in _remembered if key[0] == largest)]


def _spell(secret: str) -> set[str]:
    spellings = set()
    # Of "Bearer abc", the token also turns up alone.
    for text in (secret, re.sub(r"(?i)^(?:bearer|basic|token|apikey) +(?=.{4})", "", secret)):
        raw = text.encode(errors="replace")
        encoded = {quote(raw), quote(raw, safe=""), quote(raw, safe="!#$%&'()*+,/:;=?@[]"), quote_plus(raw)}
        spellings |= encoded | {re.sub("%..", lambda escape: escape[0].lower(), each) for each in encoded}
        escaped = json.dumps(text)[1:-1]
        spellings |= {text, escaped, escaped.replace("/", r"\/"), repr(text)[1:-1], repr(raw)[2:-1]}
    return spellings


def _mask_named_values(names: re.Pattern[str], text: str) -> str:
    parts = []
    kept = position = 0
    while named := names.search(text, position):
        name, start, position = named[1], named.start(), named.end()
        in_query = named[2] == "=" and text.endswith(("?", "&", "&amp;"), 0, start)
        if not is_secret(name, in_query):
            continue
        if in_query:
            position = named.end(2)
            value = _QUERY_VALUE.match(text, position)
        elif _is_header_line(named):
            value = _REST_OF_LINE.match(text, position)
        else:
            value = _VALUE.match(text, position)
        if value and value[value.lastindex or 0]:
            parts += [text[kept : value.start(value.lastindex or 0)], MASK]
            kept = position = value.end()
    return "".join(parts) + text[kept:]


def _is_header_line(named: re.Match[str]) -> bool:
    """Say whether this starts a raw header whose value has spaces in it."""
    return named[0].rstrip().lower().endswith(("authorization:", "cookie:"))


def _mask_data(value: Any, parents: tuple[int, ...]) -> Any:
    if isinstance(value, str):
        return mask(value)
    if not isinstance(value, Mapping | list | tuple | set | frozenset):
        return value
    if id(value) in parents or len(parents) >= _DEEPEST:
        return "..."
    parents += (id(value),)
    if isinstance(value, Mapping):
        return {
            mask(key) if isinstance(key, str) else key: MASK if _hides(key, item) else _mask_data(item, parents)
            for key, item in value.items()
        }
    if len(parents) > 1 and isinstance(value, list | tuple) and len(value) == 2 and _hides(*value):
        return [_mask_data(value[0], parents), MASK]  # One of a list of headers or parameters.
    return [_mask_data(item, parents) for item in value]


def _hides(name: object, value: object) -> bool:
    if isinstance(name, bytes):
        name = name.decode("latin-1")
    return value is not None and isinstance(name, str) and is_secret(name)


def _unlock() -> None:
    global _remembering
    _remembering = threading.RLock()


after_fork(_unlock)
