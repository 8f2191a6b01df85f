"""Finds the records in a response."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from pulling import json_paths
from pulling.errors import BadPage, BadResponse
from pulling.json_paths import ABSENT, Path
from pulling.paging import Page
from pulling.response import Response
from pulling.syncs.hooks import overrides
from scheduled_actions import engine  # Its `call` cannot be imported while Django loads apps.

if TYPE_CHECKING:
    from pulling.syncs.sync import Sync


def page_of(sync: "Sync", response: Response) -> Page:
    if not overrides(type(sync), "parse"):
        return from_json(response, sync.records)
    records = engine.call(sync.parse, response)
    if not isinstance(records, Iterable) or isinstance(records, str | bytes | Mapping):
        raise BadPage(f"parse() must return a list of records, not a {type(records).__name__}.")
    return Page(response, list(records))


def from_json(response: Response, path: Path | None) -> Page:
    """Anything but a list is an error: taken for an empty one, it would make every row look missing."""
    try:
        body = response.json()
    except ValueError:
        raise BadResponse("The page is not JSON.") from None
    records = body if path is None else json_paths.find(body, path)
    if isinstance(records, list):
        return Page(response, records, body)
    keys = f" Its keys are {list(body)!r:.200}." if isinstance(body, dict) else ""
    if path is None:
        raise BadPage(f"The page is not a list, so the sync needs `records`, the path of one.{keys}")
    found = "nothing" if records is ABSENT else "null" if records is None else f"a {type(records).__name__}"
    raise BadPage(f"The page has {found} at {path!r}, where the list of records belongs.{keys}")
