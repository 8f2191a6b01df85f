"""Finds the latest try's error, and since when tries have failed, for a schedule or an account."""

import re
from collections.abc import Sequence
from typing import Any

from django.db.models import Max, Min, OuterRef, Q, QuerySet, Subquery, Value
from django.db.models.functions import Coalesce
from django.db.models.lookups import Exact

from pulling import errors
from pulling.models import AccountState, Failure, Pull, ScheduledPull
from pulling.models.schedule_ref import follow_ups_of
from pulling.queues import LANES
from scheduled_actions.engine import Job, Ref, db
from scheduled_actions.operating import words

Status = Pull.Status
AT_ONCE = 100
# The errors that say how a provider or an account is doing. Any other, such as a 404 or a handler's, is a pull's own.
SENDING_ERRORS = (
    errors.BadResponse,
    errors.ConnectionFailed,
    errors.ConnectionLost,
    errors.CutBody,
    errors.LoginFailed,
    errors.MalformedResponse,
    errors.Revoked,
    errors.Throttled,
    errors.TimedOut,
    errors.TLSFailed,
    errors.Unauthorized,
)
SENDING_ERROR = re.compile(
    rf"{errors.__name__}\.(BadStatus: HTTP (5..|40[12378]|429)|{'|'.join(each.__name__ for each in SENDING_ERRORS)})\b"
)
THROTTLING = re.compile(rf"{errors.__name__}\.(BadStatus: HTTP 429|Throttled)\b")


def is_throttling(failure: Failure | None) -> bool:
    return bool(failure and THROTTLING.match(failure.error))


def is_providers(failure: Failure | None) -> bool:
    return bool(failure and SENDING_ERROR.match(failure.error))


def in_words(failure: Failure | None, lead: str = "Failing") -> str:
    if not failure:
        return ""
    return f"{lead} for {words.since(failure.since)}" + (f": {words.summary(failure.error)}" if failure.error else ".")


def note_on_schedules(rows: Sequence[Any]) -> None:
    """Give each its `failure`: that of a pull which is to be tried again, or else of the last one to end."""
    for first in range(0, len(rows), AT_ONCE):
        batch = rows[first : first + AT_ONCE]
        history = _history(ScheduledPull.objects.filter(pk__in=[row.pk for row in batch]), "schedule_id", "pk", Q())
        refs = [row.ref for row in batch]
        queued = _queued(Job.objects.filter(Q(ref__in=refs) | follow_ups_of(refs)), "ref")
        for row in batch:
            retrying = [failure for ref, failure in queued.items() if Ref.parse(ref).id == row.pk]
            row.failure = Failure.joined([history.get(row.pk, (None, None))[1], *retrying])


def note_on_accounts(rows: Sequence[Any]) -> None:
    """Give each its `failure`, unless one of its pulls has succeeded since."""
    for first in range(0, len(rows), AT_ONCE):
        batch = rows[first : first + AT_ONCE]
        # Accounts of different providers may have the same key.
        providers = {row.provider: row for row in batch}.items()
        own = [Q(Exact(Value(name), OuterRef("provider")), feed__in=["", *row.feed_names]) for name, row in providers]
        owners = AccountState.objects.filter(pk__in=[row.pk for row in batch])
        history = _history(owners, "account", "key", Q(*own, _connector=Q.OR))
        names = [name for row in batch for name in row.queues]
        queued = _queued(Job.objects.filter(state__in=Job.State.values, lane__in=LANES, queue__in=names), "queue")
        for row in batch:
            good_at, ended = history.get(row.pk, (None, None))
            retrying = [queued[name] for name in row.queues if name in queued]
            row.failure = Failure.joined([ended, *(each for each in retrying if not good_at or each.since > good_at)])


def _history(owners: QuerySet[Any], field: str, key: str, condition: Q) -> dict[int, tuple[Any, Failure | None]]:
    """Return when each owner's pulls last succeeded, and how they have failed since."""
    own = Pull.objects.filter(db.backend().equal_by_index(field, OuterRef(key)), condition).order_by(f"-{field}", "-pk")
    # `exclude` keeps the database off the index of statuses, which has everyone's pulls.
    good, bad = (own.exclude(status__in=set(Status) - {status}) for status in (Status.SUCCEEDED, Status.FAILED))
    since_good = bad.filter(pk__gt=Coalesce(OuterRef("good"), 0, output_field=Pull._meta.pk))
    found = owners.alias(good=Subquery(good.values("pk")[:1])).values_list(
        "pk",
        Subquery(good.values("ended_at")[:1]),
        Subquery(since_good.values("error")[:1]),
        Subquery(since_good.reverse().values("ended_at")[:1]),
    )
    with db.backend().reading_few_rows():
        return {pk: (good_at, since and Failure(error, since)) for pk, good_at, error, since in found}


def _queued(jobs: QuerySet[Any], field: str) -> dict[str, Failure]:
    failing = jobs.filter(failing_since__isnull=False).values_list(field)
    found = list(failing.annotate(Min("failing_since"), Max("pk")))
    error_of = dict(Job.objects.filter(pk__in=[0, *(pk for *_, pk in found)]).values_list("pk", "error"))
    return {name: Failure(error_of[pk] or "", since) for name, since, pk in found if pk in error_of}
