"""Keeps a response in the database until it is handled, so that its request need not be sent a second time.

Its job moves to the lane of stored responses, and is handled there unless the worker that has the claim finishes it.
"""

import json
import zlib
from collections.abc import Iterable, Sequence
from typing import Any

from pulling import echoes, encryption
from pulling.models import StoredResponse
from pulling.queues import RESPONSE_LANE
from pulling.response import Response
from pulling.running.attempt import PullAttempt, Result
from pulling.transport import Fetch
from pulling.transport.secrets import Secrets
from scheduled_actions.engine import bulk, clock, db, queue

PART_BYTES = 1_000_000  # MySQL limits the size of a statement.
_MOVED = {"lane": RESPONSE_LANE, "expires_at": None}

Answered = tuple[PullAttempt, Response, bool]  # The last says whether the request was redirected.


def is_worth_storing(fetch: Fetch) -> bool:
    response = fetch.response
    return response is not None and 200 <= response.status < 300 and fetch.file is None


def answered(fetches: Sequence[Fetch]) -> list[Answered]:
    """Return those that still have their response. A handler thread takes it away when it has finished."""
    return [(fetch.tag, response, fetch.redirected) for fetch in fetches if (response := fetch.response)]


def store_and_keep_claims(pulls: Sequence[Answered]) -> None:
    with db.transaction():
        _store(pulls, queue.update_claimed([(job, _MOVED) for attempt, _, _ in pulls for job in attempt.jobs]))


def store_and_hand_back(pulls: Sequence[Answered]) -> None:
    with db.transaction():
        _store(pulls, queue.requeue_many([(job, _MOVED) for attempt, _, _ in pulls for job in attempt.jobs]))


def postpone(result: Result) -> None:
    """Store a response whose handler is to run again after a wait."""
    assert result.response
    later = _MOVED | {"due_at": clock.time() + result.decision.wait}
    changes = [(job, later | {"tries": job.tries + result.decision.uses_a_try}) for job in result.attempt.jobs]
    with db.transaction():
        _store([(result.attempt, result.response, result.redirected)], queue.requeue_many(changes))


def load(attempt: PullAttempt) -> Fetch | None:
    """Return an attempt's fetch as it came from the network, or None if its response cannot be read."""
    rows = StoredResponse.objects.filter(job_id__in=[job.id for job in attempt.jobs]).order_by("-pk")
    if (job_id := rows.values_list("job_id", flat=True).first()) is None:
        return None
    parts = rows.filter(job_id=job_id).order_by("part").values_list("data", flat=True)
    try:
        response, head = unpacked(parts)
    except encryption.Unreadable:
        return None
    fetch = attempt.fetch()
    fetch.response, fetch.redirected = response, head["redirected"]
    return fetch


def packed(response: Response, **more: Any) -> list[str]:
    """Return a response in compressed, encrypted parts. The first is its head, which also takes `more`."""
    head = {"status": response.status, "headers": response.headers.pairs(), "url": response.url}
    head |= {"elapsed": response.elapsed, "echoed": echoes.echoed(response).to_json()}
    head |= {"received_at": (response.received_at or clock.now()).timestamp(), **more}
    body = memoryview(response.content)
    parts: list[bytes | memoryview] = [json.dumps(head).encode()]
    parts += [body[first : first + PART_BYTES] for first in range(0, len(body), PART_BYTES)]
    return [encryption.encrypt(zlib.compress(part, 1)) for part in parts]


def unpacked(parts: Iterable[str], kind: type[Response] = Response) -> tuple[Response, dict[str, Any]]:
    """Return the response and the head that `packed` was given, or raise `encryption.Unreadable`."""
    first, *body = [zlib.decompress(encryption.decrypt(part)) for part in parts]
    head = json.loads(first)
    response = kind(head["status"], head["headers"], b"".join(body), head["url"], head["elapsed"])
    response.received_at, response.secrets = clock.at(head["received_at"]), Secrets.from_json(head["echoed"])
    response.secrets.keep_masked()
    return response, head


def _store(pulls: Sequence[Answered], moved: set[int]) -> None:
    by_job = {held[0]: pull for pull in pulls if (held := [job.id for job in pull[0].jobs if job.id in moved])}
    if by_job:
        bulk.delete(StoredResponse.objects.filter(job_id__in=by_job))
        rows = [
            {"job_id": job_id, "part": number, "data": part}
            for job_id, (_, response, redirected) in by_job.items()
            for number, part in enumerate(packed(response, redirected=redirected))
        ]
        bulk.insert(StoredResponse, rows)
