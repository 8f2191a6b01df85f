"""Conditional requests: keeps the ETag and Last-Modified of handled responses, and sends them with the next request."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from django.db import connection

from pulling.feed import Feed
from pulling.models import Validator
from pulling.queueing import identity
from pulling.response import Response
from pulling.running.attempt import PullAttempt, Result
from pulling.running.consumers import ResponseConsumer
from pulling.transport.urls import split
from scheduled_actions.engine import clock, storable

CONDITIONS = {"etag": "If-None-Match", "last-modified": "If-Modified-Since"}
LONGEST_VALIDATOR = 1000
METHODS = ("GET", "HEAD")  # With any other, these headers would make the action depend on a condition.


class StoredConditions(NamedTuple):
    headers: Mapping[str, str]
    source: int

    def headers_for(self, url: str) -> Mapping[str, str] | None:
        return self.headers if _digest_of(url) == self.source else None


class ValidatorKeeper(ResponseConsumer):
    def wants(self, feed: type[Feed] | None, ref: str | None) -> bool:
        return feed is not None and feed.conditional

    def prepare(self, attempts: Sequence[PullAttempt]) -> Sequence[PullAttempt]:
        ids = [_validator_id(attempt) if _is_conditional(attempt) else None for attempt in attempts]
        known = {row.pk: row for row in Validator.objects.filter(pk__in=[pk for pk in ids if pk])}
        return [_with_conditions(attempt, known.get(pk or 0)) for attempt, pk in zip(attempts, ids, strict=True)]

    def record(self, results: Sequence[Result]) -> None:
        validators = {
            (pk := _validator_id(result.attempt)): Validator(
                pk=pk,
                # A 304 calls no handler, so nothing would ask for the further pages, which may have changed.
                headers={} if result.asked_for_more else _conditions_from(result.response),
                source=_digest_of(result.response.url),
                stored_at=clock.now(),
                account_id=result.attempt.access.account_id,
            )
            for result in results
            if result.response and result.http_status != 304 and _is_conditional(result.attempt)
        }
        Validator.objects.bulk_create(
            # In the order of their ids, so that two workers cannot wait on each other.
            [validators[pk] for pk in sorted(validators)],
            update_conflicts=True,
            update_fields=["headers", "source", "stored_at", "account_id"],
            unique_fields=["pk"] if connection.features.supports_update_conflicts_with_target else None,
        )


def _is_conditional(attempt: PullAttempt) -> bool:
    return attempt.is_for_the_feed and attempt.request.method in METHODS


def _with_conditions(attempt: PullAttempt, validator: Validator | None) -> PullAttempt:
    # One may have been stored for an account that has since been removed, and begun afresh with another row.
    if not (validator and validator.headers and validator.account_id == attempt.access.account_id):
        return attempt
    source = _digest_of(attempt.request.url) if validator.source is None else validator.source
    return attempt._replace(conditions=StoredConditions(validator.headers, source))


def _digest_of(url: str) -> int:
    origin, _, target = split(url)
    return storable.digest((origin + target).encode())


def _validator_id(attempt: PullAttempt) -> int:
    return identity(attempt.feed, attempt.request, attempt.request.url)


def _conditions_from(response: Response) -> dict[str, str]:
    given = {ours: response.headers.get(theirs, "") for theirs, ours in CONDITIONS.items()}
    return {name: value for name, value in given.items() if 0 < len(value) <= LONGEST_VALIDATOR and value.isprintable()}
