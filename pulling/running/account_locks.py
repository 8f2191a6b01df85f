"""Locks accounts' rows without waiting, since a site's transaction may hold one for as long as it likes."""

from collections.abc import Collection
from typing import Any

from pulling.models import AccountState
from pulling.running.budget import COLUMNS
from scheduled_actions.engine import db


class AccountsLocked(Exception):
    """Nothing was stored, since others have locked the rows with these ids."""

    def __init__(self, ids: set[int]) -> None:
        self.ids = ids


def lock_accounts(ids: Collection[int], *, wait: bool = False) -> tuple[list[Any], set[int]]:
    """Return the rows that are now locked, and the ids of those that others have. A removed account is in neither."""
    rows = _locked(ids, skip=not wait)
    return rows, {row.id for row in _existing(set(ids) - {row.id for row in rows})}


@db.built_once(*COLUMNS, "base_url", "answered")
def _locked(ids: Collection[int], *, skip: bool) -> Any:
    return AccountState.objects.filter(pk__in=ids).order_by("pk").locked(skip=skip)


@db.built_once("id")
def _existing(ids: Collection[int]) -> Any:
    return AccountState.objects.filter(pk__in=ids)
