"""The account and keywords of a call, and what follows from them: a path, a scope and a name."""

import inspect
import json
from collections.abc import Callable, Mapping
from datetime import date
from decimal import Decimal
from string import Formatter
from typing import TYPE_CHECKING, Any
from urllib.parse import quote
from uuid import UUID

from pulling.request import Request
from pulling.syncs.hooks import overrides
from pulling.syncs.table import Scope, table_of
from pulling.transport.urls import as_text
from scheduled_actions.engine import storable

if TYPE_CHECKING:
    from pulling.syncs.sync import Sync

ACCOUNT = "account"
Keywords = dict[str, Any]


def placeholders(path: str) -> list[str]:
    return [name for _, name, _, _ in Formatter().parse(path) if name is not None]


def filled(path: str, account: str | None, keywords: Keywords) -> str:
    """Return the path with each placeholder's value as one segment."""
    given, segments = keywords | {ACCOUNT: account}, {}
    for name in placeholders(path):
        if (value := given.get(name)) is None:
            raise ValueError(f"{name} is required, for the path {path}.")
        if isinstance(value, dict | list) or as_text(value).strip() in ("", ".", ".."):
            raise ValueError(f"{name} cannot be {value!r:.60}, which is no segment of a path.")
        segments[name] = quote(as_text(value), safe="")
    return path.format_map(segments)


def shared_by(sync: "type[Sync]") -> list[str]:
    return [sync.shared] if isinstance(sync.shared, str) else list(sync.shared)


def checked(sync: "type[Sync]", account: str | None, given: Mapping[str, Any], *, fetches: bool = True) -> Keywords:
    """Return the keywords as they are stored, or raise `ValueError`."""
    keywords = {
        name: str(value) if isinstance(value, UUID | Decimal | date) else value for name, value in given.items()
    }
    storable.check_json(keywords, "keywords", limit=10_000)
    known = {*table_of(sync).scope.values(), *shared_by(sync)}
    if unknown := [name for name in (*keywords, *([ACCOUNT] if account is not None else [])) if name not in known]:
        raise ValueError(
            f"{sync.__name__} takes no {unknown[0]}. Its keywords are those in its scope and its shared: "
            f"{', '.join(sorted(known)) or 'none'}. The options of run() are {_options_of(sync.run)}; "
            f"those of schedule() are {_options_of(sync.schedule)}."
        )
    scope_of(sync, account, keywords)
    if fetches and not overrides(sync, "first_request"):
        sync.url_at_the_call(Request(filled(sync.path, account, keywords), account=account))
    return keywords


def _options_of(method: Callable[..., Any]) -> str:
    parameters = inspect.signature(method).parameters.values()
    return ", ".join(each.name for each in parameters if each.kind is each.KEYWORD_ONLY and each.name != ACCOUNT)


def scope_of(sync: "type[Sync]", account: str | None, keywords: Keywords) -> Scope:
    table, given, scope = table_of(sync), keywords | {ACCOUNT: account}, {}
    for name, source in table.scope.items():
        if source not in given or (given[source] is None and not table.field(name).null):
            raise ValueError(f"{source} is required, for the scope of {sync.__name__}.")
        (scope[name],) = table.column(name).convert([given[source]])
        if source == ACCOUNT and type(scope[name]) is int and str(scope[name]) != account:
            raise ValueError(f'account "{account}" would share the rows of account "{scope[name]}".')
    return scope


def name_of(keywords: Keywords) -> str:
    """Return a short text that is equal for equal keywords, where 7 equals "7"."""
    parts = {name: json.dumps(value, sort_keys=True) for name, value in sorted(keywords.items())}
    for name, value in keywords.items():
        if isinstance(value, str | int):
            text = as_text(value)
            parts[name] = json.dumps(text) if text == "null" or set(text) & set(',="[{') else text
    whole = ",".join(f"{name}={text}" for name, text in parts.items()) or "all"
    return whole if len(whole) <= storable.NAME_LENGTH else f"{whole[:170]}~{storable.digest(whole.encode()):x}"


def bound(sync: "type[Sync]", account: str | None, keywords: Keywords) -> "Sync":
    """Return the object that the site's hooks are called on."""
    instance = sync()
    vars(instance).update(account=account, keywords=keywords)
    return instance
