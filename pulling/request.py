"""A request: checked at the call, and stored as JSON until it is sent."""

import json as stdlib_json
import re
from base64 import b64decode, b64encode
from collections.abc import Mapping
from datetime import datetime
from enum import IntEnum
from types import EllipsisType
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import parse_qsl, quote
from uuid import UUID

import orjson

from logging_json.masking import mask_url
from pulling import encryption
from pulling.transport.outgoing import HEADER_NAME
from pulling.transport.urls import PUNCTUATION, as_text, encode, form, origin_of
from scheduled_actions.durations import Duration, to_seconds
from scheduled_actions.engine import storable
from scheduled_actions.triggers.options import to_moment

if TYPE_CHECKING:
    from pulling.feed import Feed

URL_LENGTH = 16_000
HEADER_BYTES = 64_000
BODY_BYTES = 5_000_000
_PLAIN_PATH = re.compile(r"/[A-Za-z0-9_./?=&,:-]{0,2000}")
_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:")
_UNPRINTABLE = re.compile("[\0-\x1f\x7f\ud800-\udfff]")
_HEADER_VALUE = re.compile("[\t\x20-\x7e\xa0-\xff]*")
_FRAMING_HEADERS = ("content-length", "transfer-encoding")
# Each stored key, with its attribute. Any other key was written by a later version, and is ignored.
_ATTRIBUTES = {"data": "_data", "properties": "_properties", "sealed": "_sealed"} | {
    name: name
    for name in ("method", "headers", "json", "priority", "expires", "dedupe_key", "log_url", "account", "cost")
}
_NOT_STORED = ("feed", "account_base_url")


class Priority(IntEnum):
    """Lower goes first. Any other integer is a priority too."""

    HIGHEST = -200
    HIGH = -100
    MEDIUM = 0
    LOW = 100
    LOWEST = 200


class Request:
    """What to ask a feed's provider for. `url` is absolute, or a path under the provider's `base_url`.

    `properties` is the site's own JSON, handed back with the response. `expires` is a moment, or a duration from when
    the pull falls due. `log_url` stands in for the URL in logs and the admin. With no `account` given, a request that a
    handler asks of the same provider has the handler's. It counts as `cost` requests in every limit.
    """

    method: str = "GET"
    headers: Mapping[str, str] = {}
    json: Any = None
    priority: int | None = None
    expires: float | str | None = None
    dedupe_key: str | None = None
    log_url: str | None = None
    account: str | None = None
    cost: int = 1
    feed: "type[Feed] | None" = None  # Set by `Feed.request`, and on `response.request`.
    account_base_url = ""  # On `response.request`, if its account has one of its own.
    _sealed = False
    _data: str | None = None
    _properties: dict[str, Any] | None = None

    def __init__(
        self,
        url: str,
        method: str = "GET",
        params: Mapping[str, Any] | list[tuple[str, Any]] | None = None,
        headers: Mapping[str, str] | None = None,
        json: Any = None,
        data: Mapping[str, Any] | str | bytes | None = None,
        properties: dict[str, Any] | None = None,
        priority: int | None = None,
        expires: Duration | datetime | None = None,
        dedupe_key: str | int | None = None,
        log_url: str | None = None,
        account: str | int | EllipsisType | None = ...,
        cost: int = 1,
    ) -> None:
        self.url = clean_url(url, "url")
        if params:
            self.url = clean_url(self.url + ("&" if "?" in self.url else "?") + _form(params, "params"), "url")
        if method != "GET":
            self.method = _method(method)
        if headers:
            self.headers = _headers(headers)
        if json is not None or data is not None:
            self._set_body(json, data)
        if properties is not None:
            if not isinstance(properties, dict):
                raise ValueError(f"properties must be a dict, not a {type(properties).__name__}.")
            if properties:
                self._properties = storable.check_json(properties, "properties")
        if priority is not None:
            self.priority = storable.check_integer(priority, "priority")
        if isinstance(expires, datetime):
            self.expires = to_moment(expires, "expires").isoformat()
        elif expires is not None:
            self.expires = to_seconds(expires, "expires", allow_zero=False)
        if dedupe_key is not None:
            self.dedupe_key = storable.check_name(dedupe_key, "dedupe_key", length=URL_LENGTH)
        if log_url is not None:
            self.log_url = storable.check_name(log_url, "log_url", length=URL_LENGTH)
        if account is not ...:
            self.account = None if account is None else check_account(account)
        if type(cost) is not int or cost != 1:
            self.cost = storable.check_integer(cost, "cost", least=1)

    def __repr__(self) -> str:
        return f"<Request {self.method} {self.shown_url}>"

    @property
    def names_account(self) -> bool:
        """Say whether it was given an account, which may be None."""
        return "account" in vars(self)

    @property
    def properties(self) -> dict[str, Any]:
        return self._properties or {}

    @property
    def params(self) -> dict[str, str]:
        """The URL's query, with the last value of a repeated name."""
        return dict(parse_qsl(self.url.partition("?")[2], keep_blank_values=True))

    @property
    def data(self) -> bytes | None:
        return None if self._data is None else b64decode(self._data)

    @property
    def body(self) -> bytes | None:
        return self.data if self.json is None else stdlib_json.dumps(self.json, ensure_ascii=False).encode()

    @property
    def shown_url(self) -> str:
        if self.log_url:
            return self.log_url
        provider = self.feed.provider if self.feed else None
        secrets = provider.base_url_secrets(self.account_base_url) if provider else None
        if secrets and self.url.startswith(("http://", "https://")) and origin_of(self.url) == secrets.origin:
            return mask_url(secrets.masked(self.url))
        return mask_url(self.url)

    def seal(self, shown_url: str) -> None:
        """Have the request stored encrypted, and shown as `shown_url` unless it has a `log_url`."""
        self._sealed, self.log_url = True, self.log_url or mask_url(shown_url)

    def stored(self) -> dict[str, Any]:
        """Return what differs from the defaults."""
        stored = {name.lstrip("_"): value for name, value in vars(self).items() if name not in _NOT_STORED}
        if self._sealed:  # A claim reads the cost, and decrypts nothing.
            return {"sealed": encryption.encrypt(stdlib_json.dumps(stored).encode()), "cost": self.cost}
        return stored

    def copy(self, **changes: Any) -> Self:
        """Return a request with what is stored of this one, and with these attributes set."""
        request = self.__new__(type(self))
        vars(request).update({name: value for name, value in vars(self).items() if name not in _NOT_STORED}, **changes)
        return request

    @classmethod
    def from_stored(cls, stored: dict[str, Any]) -> Self:
        if "sealed" in stored:
            try:
                stored = stdlib_json.loads(encryption.decrypt(stored["sealed"]))
            except encryption.Unreadable:
                raise ValueError("it was encrypted under another SECRET_KEY") from None
        request = cls.__new__(cls)
        request.url = stored["url"]
        if len(stored) > 1:
            vars(request).update({_ATTRIBUTES[name]: value for name, value in stored.items() if name in _ATTRIBUTES})
        return request

    @classmethod
    def from_payload(cls, payload: str) -> Self:
        """Read the JSON of what `stored` returned."""
        stored = orjson.loads(payload)
        # orjson rounds an integer past 64 bits, which only the site's own JSON can hold.
        return cls.from_stored(stdlib_json.loads(payload) if "properties" in stored or "json" in stored else stored)

    def identity(self, absolute_url: str) -> str:
        """Return a text that is equal for requests of equal method, URL, headers, body and properties."""
        if self.method == "GET" and not (self.headers or self._properties or self._data or self.json is not None):
            return absolute_url
        headers = {name.lower(): value for name, value in self.headers.items()}
        parts = [absolute_url, self.method, headers, self.json, self._data, self._properties]
        return stdlib_json.dumps(parts, sort_keys=True)

    def _set_body(self, json: Any, data: Any) -> None:
        content_type = None
        if json is not None and data is not None:
            raise ValueError("json and data cannot both be given.")
        if json is not None:
            self.json, content_type = storable.check_json(json, "json", limit=BODY_BYTES), "application/json"
        else:
            if isinstance(data, Mapping | list):
                data, content_type = _form(data, "data"), "application/x-www-form-urlencoded"
            if not isinstance(data, str | bytes):
                raise ValueError(f"data must be text, bytes or a dict of form fields, not a {type(data).__name__}.")
            try:
                body = data.encode() if isinstance(data, str) else data
            except UnicodeError:
                raise ValueError("data holds a lone surrogate, which UTF-8 cannot encode.") from None
            if len(body) > BODY_BYTES:
                raise ValueError(f"data is too large; the limit is {BODY_BYTES:,} bytes.")
            self._data = b64encode(body).decode()
        if content_type and "content-type" not in map(str.lower, self.headers):
            self.headers = {**self.headers, "Content-Type": content_type}


def check_account(account: Any) -> str:
    """Return an account as text."""
    if isinstance(account, bool) or not isinstance(account, str | int | UUID):
        raise ValueError(f"account must be text or a whole number, not a {type(account).__name__}.")
    return storable.check_name(account, "account")


def clean_url(url: Any, field: str, *, relative: bool = True) -> str:
    """Return the URL percent-encoded, or raise `ValueError`. The message leaves it out: it may hold a secret."""
    if not isinstance(url, str):
        raise ValueError(f"{field} must be text, not a {type(url).__name__}.")
    if relative and _PLAIN_PATH.fullmatch(url):
        return url
    url = url.strip().removeprefix("\ufeff").partition("#")[0]
    if _UNPRINTABLE.search(url):
        raise ValueError(f"{field} holds a control character.")
    if relative and not _SCHEME.match(url):
        url = quote(url, safe=PUNCTUATION)
    else:
        try:
            url = encode(url)
        except ValueError:
            raise ValueError(f"{field} must be an http or https URL with a valid host and port.") from None
    if len(url) > URL_LENGTH or (_SCHEME.match(url) and len(origin_of(url)) > 280):
        raise ValueError(f"{field} is too long; the limit is {URL_LENGTH:,} characters, and 253 for the host.")
    return url


def _form(fields: Any, name: str) -> str:
    try:
        return form(fields.items() if isinstance(fields, Mapping) else fields)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must map names to text, numbers or lists of them.") from None


def _method(method: Any) -> str:
    if not isinstance(method, str) or not re.fullmatch("[A-Za-z-]{1,20}", method.strip()):
        raise ValueError(f"method must be an HTTP method such as GET or POST, not {method!r:.40}.")
    return method.strip().upper()


def _headers(headers: Any) -> dict[str, str]:
    if not isinstance(headers, Mapping):
        raise ValueError(f"headers must be a dict, not a {type(headers).__name__}.")
    clean = {}
    for name, value in headers.items():
        if (
            not isinstance(name, str)
            or not HEADER_NAME.fullmatch(name.strip())
            or name.strip().lower() in _FRAMING_HEADERS
        ):
            raise ValueError(f"headers: {name!r:.60} is not a header that can be set.")
        if not isinstance(value, str | int) or not _HEADER_VALUE.fullmatch(str(value).strip()):
            raise ValueError(f"headers: the value of {name} must be one line of Latin-1 text.")
        clean[name.strip()] = as_text(value).strip()
    return storable.check_json(clean, "headers", limit=HEADER_BYTES)
