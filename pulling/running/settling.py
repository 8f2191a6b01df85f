"""Writes down how flights ended: their jobs, history, statistics and validators, in one transaction."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from django.db import connection
from django.db.models import F

from pulling.models import Pull, Tally, Validator
from pulling.models.queued_pull import stored_request
from pulling.models.tally import COUNTS
from pulling.polls import answers
from pulling.running import sql
from pulling.running.flight import POLL_REF, Flight, Outcome
from scheduled_actions.engine import bulk, clock, lanes, queue, statements
from scheduled_actions.engine.db import transaction
from scheduled_actions.engine.errors import ClaimLost
from scheduled_actions.engine.models import Job

CONDITIONS = {"etag": "If-None-Match", "last-modified": "If-Modified-Since"}
LONGEST_VALIDATOR = 1000


def settle(flights: Sequence[Flight]) -> None:
    """Settle those of these flights whose claims still hold."""
    ended = [
        flight for flight in flights if flight.outcome in (Outcome.SUCCEEDED, Outcome.FAILED) and not flight.settled
    ]
    while ended:
        try:
            end(ended)
            break
        except ClaimLost:
            held = queue.still_held([job for flight in ended for job in flight.jobs])
            for flight in ended:
                flight.jobs = [job for job in flight.jobs if job.id in held]
            ended = [flight for flight in ended if flight.job.id in held]
    if again := [flight for flight in flights if flight.outcome in (Outcome.RETRY, Outcome.THROTTLED)]:
        counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        with transaction():
            for flight in filter(_put_back, again):
                counts[flight.feed.dotted_path]["retries" if flight.outcome is Outcome.RETRY else "throttled"] += 1
            _tally(counts, clock.now()).run()


def end_and_chain(flight: Flight) -> None:
    """Do as `end` does, and in the same round trip commit the handler's transaction and begin another."""
    if len(flight.jobs) > 1:
        end([flight], chain=True)
        return
    job, request = flight.job, flight.request
    call = sql.succeed.given(
        id=job.id,
        claim=job.claim,
        now=clock.time(),
        size=flight.size,
        elapsed=flight.elapsed,
        http_status=flight.http_status,
        feed=flight.feed.dotted_path,
        method=request.method,
        url=request.shown_url,
    )
    statements.run_strictly(call, ending="COMMIT AND CHAIN")
    flight.settled = True


def end(flights: Sequence[Flight], *, chain: bool = False) -> None:
    """Record flights that succeeded or failed for good, or raise `ClaimLost` if any is no longer ours."""
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    history, now = [_history(flight, counts[flight.feed.dotted_path]) for flight in flights], clock.now()
    records = [bulk.Insertion(Pull, history, {"ended_at": now}), _tally(counts, now)]
    jobs = [job for flight in flights for job in flight.jobs]
    if special := [flight for flight in flights if flight.keeps_response]:
        with transaction():
            queue.finish_all(jobs, records)
            _keep_validators(
                [each for each in special if each.validator and each.http_status != 304 and not each.error]
            )
            for flight in special:
                if flight.for_poll:
                    answers.deliver(
                        flight.job.ref, None if flight.error else flight.fetch.response, flight.error_text()
                    )
    else:
        queue.finish_all(jobs, records, chain=chain)
    for flight in flights:
        flight.settled = True


def record_discarded(jobs: list[Job], status: str) -> None:
    now, rows = clock.now(), []
    counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for job in jobs:
        request, for_poll = stored_request(job.code, job.payload), str(job.ref).startswith(POLL_REF)
        counts[job.code][status] += 1
        shown = {"feed": job.code, "method": request.method, "url": request.shown_url}
        rows.append(
            shown
            | {"job_id": job.pk, "due_at": job.due_at, "tries": job.tries, "payload": "" if for_poll else job.payload}
        )
        if for_poll:
            answers.deliver(job.ref, None, f"The request was {status}.")
    bulk.insert(Pull, rows, status=status, ended_at=now, error=lanes.HOPELESS_ERROR if status == lanes.FAILED else "")
    _tally(counts, now).run()


def _history(flight: Flight, counts: Counter[str]) -> bulk.Values:
    job, request, duplicates = flight.job, flight.request, len(flight.jobs) - 1
    status = "failed" if flight.error else "succeeded"
    counts[status] += 1
    if duplicates:
        counts["duplicates"] += duplicates
    if flight.http_status == 304 and not flight.error:
        counts["not_modified"] += 1
    return {
        "job_id": min(twin.id for twin in flight.jobs) if duplicates else job.id,
        "due_at": clock.at(job.due_at),
        "tries": job.tries + 1,
        "size": flight.size,
        "elapsed": flight.elapsed,
        "duplicates": duplicates,
        "http_status": flight.http_status,
        "status": status,
        "feed": flight.feed.dotted_path,
        "method": request.method,
        "url": request.shown_url,
        "error": flight.error_text(),
        "payload": job.payload if flight.error and not flight.for_poll else "",
    }


def _put_back(flight: Flight) -> bool:
    if flight.outcome is Outcome.THROTTLED:
        # The provider's pause holds it back, so it keeps its place.
        return queue.requeue(*flight.jobs, snoozes=F("snoozes") + 1)
    return queue.requeue(*flight.jobs, due_at=clock.time() + flight.wait, tries=F("tries") + 1)


def _keep_validators(flights: list[Flight]) -> None:
    if not flights:
        return
    validators = {}
    for flight in flights:
        response: Any = flight.fetch.response
        given = {ours: response.headers.get(theirs, "") for theirs, ours in CONDITIONS.items()}
        usable = {name: v for name, v in given.items() if 0 < len(v) <= LONGEST_VALIDATOR and v.isprintable()}
        validators[flight.validator or 0] = Validator(pk=flight.validator, headers=usable, stored_at=clock.now())
    Validator.objects.bulk_create(
        [validators[pk] for pk in sorted(validators)],
        update_conflicts=True,
        update_fields=["headers", "stored_at"],
        unique_fields=["pk"] if connection.features.supports_update_conflicts_with_target else None,
    )


def _tally(counts: dict[str, Counter[str]], now: datetime) -> bulk.Insertion:
    rows = [
        {name: counted[name] for name in COUNTS}
        | {"feed": feed, "last_success_at": now if counted["succeeded"] else None}
        | {"last_failure_at": now if counted["failed"] or counted["retries"] or counted["throttled"] else None}
        for feed, counted in counts.items()
    ]
    return bulk.Insertion(Tally, rows)
