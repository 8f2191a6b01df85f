"""Finds mistakes in a sync's declaration. They are system checks, and a call of such a sync is refused."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from django.core.checks import CheckMessage, Error
from django.db import DEFAULT_DB_ALIAS, models, router

from pulling import json_paths
from pulling.feed import feeds
from pulling.models.sync_notes import ROW_ID_LENGTH
from pulling.paging import Style
from pulling.request import Request
from pulling.syncs import arguments
from pulling.syncs.bookmarks import Since, Token
from pulling.syncs.fields import stored_as
from pulling.syncs.hooks import overrides
from pulling.syncs.table import Table, table_of

if TYPE_CHECKING:
    from pulling.syncs.sync import Sync

# The options of `run` and `schedule`, which therefore cannot be keywords.
OPTIONS = {"full", "force", "priority", "delay", "every", "trigger", "full_every", "times", "replace"}
FOR_FEEDS_ONLY = {"conditional": False, "atomic": True, "stream": False}


def messages(sync: "type[Sync]") -> list[CheckMessage]:
    """A class with no model is left alone if it is only a base of others."""
    if sync.model is None and any(each is not sync and issubclass(each, sync) for each in feeds.defined.values()):
        return []
    return [Error(text, obj=sync, id="pulling.E003") for text in _mistakes(table_of(sync), fetches=bool(sync.provider))]


def require_sound(sync: "type[Sync]", *, fetches: bool) -> None:
    if mistakes := _mistakes(table_of(sync), fetches=fetches):
        raise ValueError(mistakes[0])


@cache
def _mistakes(table: Table, *, fetches: bool) -> list[str]:
    sync = table.sync
    found: dict[str, str] = {}
    for attribute, check in _checks(sync, table, fetches):
        try:
            check()
        except ValueError as error:  # One mistake may show under several attributes, and the first is its own.
            found.setdefault(str(error), f"{sync.__name__}.{attribute}: {error}")
            if attribute == "model":
                break
    return list(found.values())


def _checks(sync: "type[Sync]", table: Table, fetches: bool) -> Iterator[tuple[str, Callable[[], Any]]]:
    yield "model", lambda: _model(sync.model)
    yield "scope", lambda: _keyword_names(table.scope.values())
    yield "shared", lambda: _shared(sync)
    yield "key", lambda: table.unique
    yield "fields", lambda: _fields(sync, table)
    yield "since", lambda: _since(sync, table)
    yield "missing", lambda: _missing(table)
    yield "time_zone", lambda: table.zone
    yield "records", lambda: sync.records is None or json_paths.check(sync.records, "it")
    is_style = isinstance(sync.paging, Style | None)
    yield "paging", lambda: _require(is_style, "it must be a paging style, such as paging.LinkHeader(), or None.")
    yield "path", lambda: _path(sync, table, fetches)
    for name in ("method", "params", "headers", "json"):
        yield name, partial(Request, "/", **{name: getattr(sync, name)})
    for name, value in FOR_FEEDS_ONLY.items():
        yield name, partial(_require, getattr(sync, name, value) == value, f"a sync cannot set {name}.")
    for name in ("on_response", "on_responses"):
        yield name, partial(_no_handler, sync, name)


def _require(condition: object, message: str) -> None:
    if not condition:
        raise ValueError(message)


def _model(model: Any) -> None:
    is_model = isinstance(model, type) and issubclass(model, models.Model) and not model._meta.abstract
    _require(is_model, f"it must be a model class, not {model!r:.60}.")
    _require(not model._meta.concrete_model._meta.parents, "it must have one table, and not inherit another.")
    _require(not model._meta.is_composite_pk, "it must have a primary key of one field.")
    is_ours = router.db_for_write(model) == DEFAULT_DB_ALIAS
    _require(is_ours, "it must be in the default database, so that its rows commit with their page.")


def _keyword_names(names: Any) -> None:
    for name in names:
        _require(name.isidentifier(), f"{name!r} cannot be the name of a keyword.")
        _require(name not in OPTIONS, f"{name} is an option of run() or schedule(), so it cannot be a keyword.")


def _shared(sync: "type[Sync]") -> None:
    is_list = isinstance(sync.shared, str | list | tuple | set) and all(isinstance(each, str) for each in sync.shared)
    _require(is_list, 'it must list names of keywords, or "account".')
    _keyword_names(arguments.shared_by(sync))


def _fields(sync: "type[Sync]", table: Table) -> None:
    if table.paths is not None and _has_row_hook(sync):
        return
    _require(table.paths, "it must map model fields to paths, unless the sync has a row() method.")
    for name in table.key:
        _require(name in table.paths, f"it has no path for {name}, which is in key.")
    for field in table.model._meta.concrete_fields:
        is_given = field.attname in table.paths or field.attname in table.scope
        is_automatic = getattr(field, "auto_now", False) or getattr(field, "auto_now_add", False) or field.generated
        has_default = field.null or field.has_default() or field.has_db_default() or field.empty_strings_allowed
        has_default = has_default or field.db_returning  # As an automatic id is.
        _require(is_given or is_automatic or has_default, f"it has no path for {field.name}, which has no default.")


def _since(sync: "type[Sync]", table: Table) -> None:
    _require(isinstance(sync.since, Since | Token | None), "it must be a Since, a Token or None.")
    if isinstance(sync.since, Since):
        is_mapped = table.changed_at in table.paths or _has_row_hook(sync)
        _require(is_mapped, f"{table.changed_at} must be in fields too.")
        is_sent = sync.since.param or overrides(sync, "first_request")
        _require(is_sent, "it needs a param, unless the sync has a first_request() method.")


def _missing(table: Table) -> None:
    if table.stamp or table.removes:
        pk = stored_as(table.model._meta.pk)
        is_short_text = isinstance(pk, models.CharField) and (pk.max_length or ROW_ID_LENGTH) <= ROW_ID_LENGTH
        _require(
            is_short_text or isinstance(pk, models.IntegerField | models.UUIDField),
            f"rows can be removed only by a primary key that is a number, a UUID or up to {ROW_ID_LENGTH} characters.",
        )


def _path(sync: "type[Sync]", table: Table, fetches: bool) -> None:
    _require(isinstance(sync.path, str), "it must be text.")
    _keyword_names(names := arguments.placeholders(sync.path))
    for name in names:
        is_known = name in (*table.scope.values(), *arguments.shared_by(sync))
        _require(is_known, f"{{{name}}} must be in scope, or in shared if its values have their rows in common.")
    if fetches and not overrides(sync, "first_request"):
        _require(sync.path, "it is required, unless the sync has a first_request() method.")


def _no_handler(sync: "type[Sync]", name: str) -> None:
    own = any(name in vars(each) for each in sync.__mro__ if not each.__module__.startswith("pulling."))
    _require(not own, f"a sync has no {name}() of its own. Use row() or on_change().")


def _has_row_hook(sync: "type[Sync]") -> bool:
    return overrides(sync, "row") or overrides(sync, "rows")
