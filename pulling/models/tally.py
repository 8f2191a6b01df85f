from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

from django.db import models
from django.db.models.functions import Coalesce

from pulling.feed import feeds
from scheduled_actions.engine import ExactCharField, PrimaryQuerySet, Row, storable

COUNTS = ("succeeded", "failed", "cancelled", "expired", "duplicates", "not_modified", "retries", "throttled")
MOMENTS = ("last_success_at", "last_failure_at")
EPOCH = datetime(1970, 1, 2, tzinfo=UTC)
FEEDS_AT_ONCE = 200
LATELY = 5  # The seconds over which a provider's pace is measured.


@dataclass
class Statistics:
    """A feed's totals since its first pull. Pruning history does not change them."""

    succeeded: int = 0
    failed: int = 0
    cancelled: int = 0
    expired: int = 0
    duplicates: int = 0  # Pulls that rode on a twin's request.
    not_modified: int = 0  # Among those that succeeded.
    retries: int = 0
    throttled: int = 0
    last_success_at: datetime | None = None
    last_failure_at: datetime | None = None

    def add(self, values: dict[str, Any]) -> None:
        for name in COUNTS:
            setattr(self, name, getattr(self, name) + int(values[name]))
        for name in MOMENTS:
            setattr(self, name, max(filter(None, (getattr(self, name), values[name])), default=None))


class Failure(NamedTuple):
    """The latest of the tries that have failed with no success between them."""

    error: str
    since: datetime

    @staticmethod
    def joined(oldest_first: Iterable["Failure | None"]) -> "Failure | None":
        found = list(filter(None, oldest_first))
        return Failure(found[-1].error, min(each.since for each in found)) if found else None


class TallyQuerySet(PrimaryQuerySet["Tally"]):
    def statistics(self) -> defaultdict[str, Statistics]:
        """Sum these rows by feed, under each feed's present name."""
        sums = {f"_{name}": models.Sum(name) for name in COUNTS} | {f"_{name}": models.Max(name) for name in MOMENTS}
        totals: defaultdict[str, Statistics] = defaultdict(Statistics)
        for row in self.values("feed").annotate(**sums):
            totals[feeds.present_name(row["feed"])].add({name.lstrip("_"): value for name, value in row.items()})
        return totals

    def failures(self, totals: Mapping[str, Statistics]) -> dict[str, Failure]:
        """Given what `statistics` returned, describe the feeds whose latest try failed."""
        found = {}
        for path, total in totals.items():
            good, bad = total.last_success_at, total.last_failure_at
            if bad and not (good and good >= bad):
                found[path] = models.Q(feed__in=feeds.names(path)) & models.Q(last_failure_at__gt=good or EPOCH)
        failures: dict[str, Failure] = {}
        for first in range(0, len(found), FEEDS_AT_ONCE):
            rows = self.filter(models.Q(*list(found.values())[first : first + FEEDS_AT_ONCE], _connector="OR"))
            since = models.Min(Coalesce("failing_since", "last_failure_at"))
            latest = list(rows.values_list("feed").annotate(began=since, at=models.Max("last_failure_at")))
            errors = rows.filter(last_failure_at__in=[at for *_, at in latest]).order_by("last_failure_at", "pk")
            error_of = dict(errors.values_list("feed", "last_error"))
            for name, began, _ in sorted(latest, key=lambda row: row[2]):
                path = feeds.present_name(name)
                began = min(began, failures[path].since) if path in failures else began
                failures[path] = Failure(error_of.get(name, ""), max(began, totals[path].last_success_at or began))
        return failures

    def of(self, feed: str) -> Statistics:
        return self.filter(feed__in=feeds.names(feed)).statistics()[feed]


class Tally(Row):
    """A part of a feed's statistics.

    Each commit that ends or requeues pulls appends one, and so takes no lock. Pruning sums them up.
    """

    feed = ExactCharField(max_length=storable.PATH_LENGTH, db_index=True)
    succeeded = models.BigIntegerField(db_default=0)
    failed = models.BigIntegerField(db_default=0)
    cancelled = models.BigIntegerField(db_default=0)
    expired = models.BigIntegerField(db_default=0)
    duplicates = models.BigIntegerField(db_default=0)
    not_modified = models.BigIntegerField(db_default=0)
    retries = models.BigIntegerField(db_default=0)
    throttled = models.BigIntegerField(db_default=0)
    last_success_at = models.DateTimeField(null=True)
    last_failure_at = models.DateTimeField(null=True)
    last_error = models.TextField(db_default="", help_text="That of the failure at `last_failure_at`.")
    failing_since = models.DateTimeField(null=True, help_text="In a sum: the first failure since the last success.")
    requests = models.TextField(db_default="", help_text="For `Traffic`, until pruning has added them to that.")

    objects = TallyQuerySet.as_manager()  # type: ignore[misc]

    class Meta(Row.Meta):
        default_permissions = ()

    def __str__(self) -> str:
        return self.feed
