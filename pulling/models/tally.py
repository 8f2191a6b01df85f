from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.db import models

from pulling.feed import feeds
from scheduled_actions.engine.schema import ExactCharField, PrimaryQuerySet, Row
from scheduled_actions.engine.storable import PATH_LENGTH

COUNTS = ("succeeded", "failed", "cancelled", "expired", "duplicates", "not_modified", "retries", "throttled")
MOMENTS = ("last_success_at", "last_failure_at")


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


class TallyQuerySet(PrimaryQuerySet["Tally"]):
    def statistics(self) -> defaultdict[str, Statistics]:
        """Sum these rows by feed, under each feed's present name."""
        sums = {f"_{name}": models.Sum(name) for name in COUNTS} | {f"_{name}": models.Max(name) for name in MOMENTS}
        totals: defaultdict[str, Statistics] = defaultdict(Statistics)
        for row in self.values("feed").annotate(**sums):
            feed = feeds.find(row["feed"])
            totals[feed.dotted_path if feed else row["feed"]].add(
                {name.lstrip("_"): value for name, value in row.items()}
            )
        return totals

    def of(self, feed: str) -> Statistics:
        return self.filter(feed__in=feeds.names(feed)).statistics()[feed]


class Tally(Row):
    """A part of a feed's statistics. Each settlement appends one, and so takes no lock; pruning sums them up."""

    feed = ExactCharField(max_length=PATH_LENGTH, db_index=True)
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

    objects = TallyQuerySet.as_manager()  # type: ignore[misc]

    class Meta(Row.Meta):
        default_permissions = ()

    def __str__(self) -> str:
        return self.feed
