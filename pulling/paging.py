"""Paging styles. Each is a value that maps a page to the request for the next one."""

import copy
import re
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple
from urllib.parse import urljoin

from pulling import json_paths
from pulling.errors import BadPage
from pulling.json_paths import ABSENT, Path
from pulling.request import Request, clean_url
from pulling.response import Response
from pulling.transport import urls

__all__ = ["Cursor", "LastRecord", "LinkHeader", "NextUrl", "Offset", "Page", "PageNumber", "Style", "with_param"]

_LINK = re.compile(r'<([^>]*)>((?:[^"<]|"[^"]*")*)')
_RELATION = re.compile(r""";\s*rel\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s;,]+))""", re.IGNORECASE)


class Page(NamedTuple):
    response: Response
    records: list[Any]
    parsed: Any = ABSENT  # The body as JSON, unless the sync has a `parse` of its own.

    @property
    def request(self) -> Request:
        return self.response.request

    def find(self, path: Path) -> Any:
        """Return the value at this path of the body, or None."""
        found = json_paths.find(self.body, path)
        return None if found is ABSENT else found

    @property
    def body(self) -> Any:
        return self.response.json() if self.parsed is ABSENT else self.parsed


class Style:
    """Subclass this for a style of your own."""

    def first_request(self, request: Request) -> Request:
        return request

    def next_request(self, page: Page) -> Request | None:
        """Return None after the last page. Raise `BadPage` if the page does not say what it should."""
        raise NotImplementedError


@dataclass(frozen=True)
class LinkHeader(Style):
    """Follows the `Link` header's `rel="next"`."""

    def next_request(self, page: Page) -> Request | None:
        for url, attributes in _LINK.findall(page.response.headers.get("link", "")):
            if (relation := _RELATION.search(attributes)) and "next" in "".join(relation.groups("")).lower().split():
                return _following(page, url.encode("latin-1").decode(errors="replace"))
        return None


@dataclass(frozen=True)
class _ToldByTheBody(Style):
    """`more` is the path of a value that is false on the last page, and `done` of one that is true there."""

    _: KW_ONLY
    more: Path | None = None
    done: Path | None = None

    def __post_init__(self) -> None:
        if self.more is not None and self.done is not None:
            raise ValueError("more and done cannot both be given.")
        for name, value in vars(self).items():
            if name != "first" and (value is not None or name not in ("more", "done")):
                json_paths.check(value, name)

    def next_request(self, page: Page) -> Request | None:
        has_more = self._has_more(page)
        if has_more is False:
            return None
        if (request := self._after(page, promised=bool(has_more))) is None and has_more:
            raise BadPage("The page says that there are more, but not how to ask for them.")
        return request

    def _after(self, page: Page, *, promised: bool) -> Request | None:
        raise NotImplementedError

    def _has_more(self, page: Page) -> bool | None:
        if (path := self.more or self.done) is None:
            return None
        if (flag := json_paths.find(page.body, path)) is ABSENT:
            raise BadPage(f"The page has no {path!r}, which says whether it is the last.")
        is_set = flag.strip().lower() not in ("", "0", "false", "no") if isinstance(flag, str) else bool(flag)
        return is_set if self.more else not is_set


@dataclass(frozen=True)
class NextUrl(_ToldByTheBody):
    """Follows a URL in the body."""

    path: Path

    def _after(self, page: Page, *, promised: bool) -> Request | None:
        url = token_at(page, self.path)
        return None if url is None else _following(page, str(url))


@dataclass(frozen=True)
class Cursor(_ToldByTheBody):
    """Sends back a token from the body."""

    path: Path
    param: str = "cursor"

    def _after(self, page: Page, *, promised: bool) -> Request | None:
        token = token_at(page, self.path)
        return None if token is None else with_param(page.request, self.param, token)


@dataclass(frozen=True)
class LastRecord(_ToldByTheBody):
    """Sends back a value of the page's last record."""

    path: Path = "id"
    param: str = "starting_after"

    def _after(self, page: Page, *, promised: bool) -> Request | None:
        if not page.records:
            return None
        if not isinstance(value := json_paths.find(page.records[-1], self.path), str | int | float):
            raise BadPage(f"The page's last record has no {self.path!r} to go on from.")
        return with_param(page.request, self.param, value)


@dataclass(frozen=True)
class PageNumber(_ToldByTheBody):
    """Counts pages."""

    param: str = "page"
    first: int = 1

    def first_request(self, request: Request) -> Request:
        return request if _param(request, self.param) is not None else with_param(request, self.param, self.first)

    def _after(self, page: Page, *, promised: bool) -> Request | None:
        if not (page.records or promised):
            return None
        return with_param(page.request, self.param, int(_param(page.request, self.param)) + self._step(page))

    def _step(self, page: Page) -> int:
        return 1


@dataclass(frozen=True)
class Offset(PageNumber):
    """Counts records, so a provider may send fewer than it was asked for."""

    param: str = "offset"
    first: int = 0

    def _step(self, page: Page) -> int:
        return len(page.records)


def with_param(request: Request, name: str, value: Any) -> Request:
    """Return a copy with this parameter set: in its JSON body, by a dotted path, if it has one; else in its query."""
    changed = copy.copy(request)
    if not isinstance(request.json, dict):
        changed.url = clean_url(urls.with_query(request.url, urls.form([(name, value)])), "url")
        return changed
    *parents, last = json_paths.keys_of(name)
    changed.json = place = copy.deepcopy(request.json)
    for key in parents:
        place[key] = place = place.get(key) or {}
    place[last] = value
    return changed


def token_at(page: Page, path: Path) -> str | int | float | None:
    """Return a cursor or a URL from the body, or None if it is blank."""
    token = page.find(path)
    if token is None or token is False or (isinstance(token, str) and not token.strip()):
        return None
    if isinstance(token, bool) or not isinstance(token, str | int | float):
        raise BadPage(f"The page's {path!r} is a {type(token).__name__}, where text or a number belongs.")
    return token


def _param(request: Request, name: str) -> Any:
    if not isinstance(request.json, dict):
        return request.params.get(name)
    return None if (found := json_paths.find(request.json, name)) is ABSENT else found


def _following(page: Page, link: str) -> Request:
    request = copy.copy(page.request)
    try:
        request.url = clean_url(urljoin(page.response.url or request.url, link.strip()), "The next page's link")
    except ValueError as error:
        raise BadPage(str(error)) from None
    return request
