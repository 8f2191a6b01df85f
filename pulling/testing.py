"""Stands in for the network in a site's own tests."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from pulling.answers import Answer, SentRequest, UnexpectedRequest, answer_to, in_turn
from pulling.errors import PullError
from pulling.headers import Headers
from pulling.transport import Fetch, exchange
from pulling.transport.hop import Hop

__all__ = ["Answer", "SentRequest", "UnexpectedRequest", "fetch_offline", "in_turn", "respond"]

_active: list[tuple[Mapping[str, Any], list[SentRequest]]] = []


@contextmanager
def respond(answers: Mapping[str, Any]) -> Iterator[list[SentRequest]]:
    """Answer the pulls that `drain` and `advance` make, and yield the list of the requests sent.

    A key is a URL or a path, with as much of the query as matters. An answer is a dict or a list (JSON), text, bytes,
    a status, `(status, body)`, `(status, body, headers)`, an `Answer`, a `Response`, an exception (a network failure),
    a function of the request, or an iterator such as `in_turn(...)`. An inner block adds to the outer one's answers.
    """
    sent: list[SentRequest] = []
    _active.append((answers, sent))
    try:
        yield sent
    finally:
        _active.pop()


def fetch_offline(fetch: Fetch) -> None:
    """Complete a fetch from the active `respond`, on this thread, or raise UnexpectedRequest."""
    hop: Hop | None = Hop(fetch, gate=lambda hop, is_open: None)
    while hop is not None:
        hop = exchange.conclude(hop, _send(hop))


def _send(hop: Hop) -> exchange.Outcome:
    try:
        exchange.begin(hop)
    except PullError as error:
        return error
    if not _active:
        raise UnexpectedRequest(f"{hop.method} {hop.url} was pulled outside pulling.testing.respond().")
    request = SentRequest(hop.method, hop.url, Headers(hop.headers), hop.body or b"")
    for _, sent in _active:
        sent.append(request)
    try:
        answer = answer_to(request, {key: answer for answers, _ in _active for key, answer in answers.items()})
    except (PullError, OSError) as error:
        answer = error
    if isinstance(answer, Exception):
        hop.written = getattr(answer, "sent", not isinstance(answer, ConnectionRefusedError))
        return answer
    hop.ready()
    if hop.method != "HEAD":
        hop.received.write(answer.content)
    return answer.status, answer.headers.pairs()
