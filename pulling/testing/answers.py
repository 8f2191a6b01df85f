"""The answers that tests put in a provider's mouth, and the requests that it was sent."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from itertools import chain, repeat
from time import monotonic
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from django.core.serializers.json import DjangoJSONEncoder

from pulling.headers import Headers
from pulling.response import Response
from pulling.transport.urls import origin_of


class UnexpectedRequest(AssertionError):
    """A test sent a request for which it had given no answer."""


@dataclass(frozen=True)
class Answer:
    """A response. A body that is neither text nor bytes is sent as JSON."""

    body: Any = b""
    status: int = 200
    headers: Mapping[str, Any] | None = None

    def response(self) -> Response:
        headers = {name: str(value) for name, value in (self.headers or {}).items()}
        if isinstance(self.body, bytes | None):
            return Response(self.status, headers, self.body or b"")
        if isinstance(self.body, str):
            text, content_type = self.body, "text/plain; charset=utf-8"
        else:
            text, content_type = json.dumps(self.body, cls=DjangoJSONEncoder), "application/json"
        if "content-type" not in Headers(headers):
            headers["Content-Type"] = content_type
        return Response(self.status, headers, text.encode())


@dataclass(frozen=True)
class SentRequest:
    """A request as the provider sees it, credentials included. `at` is by `time.monotonic()`."""

    method: str
    url: str
    headers: Headers
    body: bytes
    at: float = field(default_factory=monotonic, repr=False, compare=False)

    @property
    def path(self) -> str:
        return urlsplit(self.url).path

    @property
    def params(self) -> dict[str, str]:
        return dict(parse_qsl(urlsplit(self.url).query, keep_blank_values=True))

    def json(self) -> Any:
        return json.loads(self.body)


def in_turn(*answers: Any) -> Iterator[Any]:
    """Give these answers one after another, and then the last one again and again."""
    if not answers:
        raise ValueError("in_turn needs at least one answer")
    return chain(answers, repeat(answers[-1]))


def answer_to(request: SentRequest, answers: Mapping[str, Any]) -> Any:
    """Return the Response or the exception that `answers` has for a request."""
    fits = {key: fit for key in list(answers) if (fit := _fit(key, request.url))}
    if not fits:
        raise UnexpectedRequest(f"No answer for {request.method} {request.url}. There are answers for: {list(answers)}")
    answer = answers[max(fits, key=fits.__getitem__)]
    while callable(answer) or isinstance(answer, Iterator):
        if isinstance(answer, type) and issubclass(answer, Exception):
            answer = answer()
        elif callable(answer):
            answer = answer(request)
        elif (answer := next(answer, StopIteration)) is StopIteration:
            raise UnexpectedRequest(f"The answers for {request.method} {request.url} have run out.")
    match answer:
        case Response() | Exception():
            return answer
        case Answer():
            return answer.response()
        case int(status):
            return Response(status)
        case tuple((int(status), body)):
            return Answer(body, status).response()
        case tuple((int(status), body, headers)):
            return Answer(body, status, headers).response()
        case dict() | list() | str() | bytes():
            return Answer(answer).response()
    raise TypeError(f"{answer!r} is not an answer: give JSON, text, bytes, a status, a tuple or an Answer.")


def _fit(key: str, url: str) -> tuple[int, bool] | None:
    """Say how closely a key describes a URL, if at all. The URL may have more parameters than the key."""
    wanted, actual = urlsplit(key), urlsplit(url)
    if wanted.netloc and origin_of(key) != origin_of(url):
        return None
    if unquote(wanted.path).removeprefix("/") != unquote(actual.path).removeprefix("/"):
        return None
    params = set(parse_qsl(wanted.query, keep_blank_values=True))
    return (
        (len(params), bool(wanted.netloc)) if params <= set(parse_qsl(actual.query, keep_blank_values=True)) else None
    )
