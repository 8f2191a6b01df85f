"""Which names of fields, headers and query parameters look as if they held a secret."""

import re
from collections.abc import Iterable
from functools import lru_cache

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_LAST_WORDS = frozenset({"auth", "bearer", "cvc", "cvv", "dsn", "hmac", "jwt", "otp", "pass", "pw", "pwd", "sig"})
_SECRET = re.compile(
    r"passw(?:or)?d|passphrase|passcode|secret(?!ar)|credential|authorization|cookie|sess(?:ion)?id|signature"
    r"|(?:token|authentication)(?:value)?$|cardnumber$"
    r"|(?:access|account|api|app|auth|client|consumer|encryption|licen[cs]e|master|private|session|signing"
    r"|subscription)keys?(?:id)?$"
)
_SECRET_IN_QUERY = re.compile(r"key$|^(?:appid|code|session|sid|ticket)$")
_LONGEST = 200
_own: set[str] = set()


def add_names(names: Iterable[str]) -> None:
    """Take these as secret too, alone or as a name's last words, in any case and with any punctuation."""
    for name in names:
        if not isinstance(name, str) or not name.isascii() or not (words := _WORD.findall(name)):
            raise ValueError(f"secret_names: {name!r} must be a field's name, in ASCII")
        _own.add("".join(words).lower())
    _is_secret.cache_clear()


def is_secret(name: str, in_query: bool = False) -> bool:
    """Say whether a value of this name is to be masked. A bare `key` or `code` is a secret only in a query."""
    return _is_secret(name[-_LONGEST:], in_query)


@lru_cache(maxsize=4096)
def _is_secret(name: str, in_query: bool) -> bool:
    words = [word.lower() for word in _WORD.findall(name)]
    if _own and any("".join(words[first:]) in _own for first in range(len(words))):
        return True
    if not words or words[-1] in ("error", "exception"):  # "CredentialsError: ..." is a traceback's last line.
        return False
    if words[-1] in _LAST_WORDS:
        return True
    if words[-1] == "key" and len(words) > 1 and (words[0] == "x" or name.isupper()):  # A header or a setting.
        return True
    joined = "".join(words)
    return bool(_SECRET.search(joined) or (in_query and _SECRET_IN_QUERY.search(joined)))
