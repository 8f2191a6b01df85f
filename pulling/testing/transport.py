"""A transport that answers from `respond`, at once and on the caller's thread."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from pulling.errors import Interrupted, PullError
from pulling.headers import Headers
from pulling.testing.answers import SentRequest, UnexpectedRequest, answer_to
from pulling.transport import Fetch, Hop, Slot, exchange, screening
from pulling.transport.hop import next_hop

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


class SynchronousTransport:
    """Has the members of `pulling.transport.Transport`. A slot is open from the moment that it is granted."""

    connect_time = 0.0

    def __init__(self, *, limited: bool, done: Callable[[list[Fetch]], None], wake: Callable[[], None]) -> None:
        self._limited, self._done, self._wake = limited, done, wake
        self._hops: deque[Hop] = deque()
        self._slots: list[Slot] = []

    @property
    def slots_wanted(self) -> int:
        return len(self._hops)

    def submit(self, fetches: list[Fetch]) -> None:
        self._hops.extend(next_hop(fetch, self._use_a_slot) for fetch in fetches)
        self._send_what_may_go()

    def grant(self, slots: list[Slot]) -> None:
        self._slots += slots
        self._send_what_may_go()

    def take_missed(self) -> list[Slot]:
        missed, self._slots = self._slots, []
        return missed

    def withdraw(self) -> list[Fetch]:
        withdrawn = [hop.fetch for hop in self._hops if hop.fetch.repeatable or not hop.sent]
        self._hops = deque(hop for hop in self._hops if hop.fetch not in withdrawn)
        return withdrawn

    def close(self) -> None:
        while self._hops:
            hop = self._hops.popleft()
            hop.fetch.error = Interrupted("the worker stopped", sent=hop.sent)
            self._done([hop.fetch])

    def _use_a_slot(self, hop: Hop, is_open: object) -> None:
        del self._slots[:1]

    def _send_what_may_go(self) -> None:
        while self._hops and (self._slots or not self._limited):
            hop = self._hops.popleft()
            if following := exchange.conclude(hop, _send(hop)):
                self._hops.appendleft(following)
            else:
                self._done([hop.fetch])
        if self._hops:
            self._wake()


def _send(hop: Hop) -> exchange.Outcome:
    try:
        exchange.begin(hop)
        screening.screen_offline(hop)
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
