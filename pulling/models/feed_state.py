from django.db import models

from scheduled_actions.engine import ExactCharField, Row, SparseIndex, storable


class FeedState(Row):
    """Whether a feed with a `stale_after` is stale. The row appears when the feed is first pulled."""

    feed = ExactCharField(max_length=storable.PATH_LENGTH, unique=True)
    watched_since = models.DateTimeField()
    stale_since = models.DateTimeField(null=True)
    check_at = models.DateTimeField(null=True)

    class Meta(Row.Meta):
        verbose_name = "feed"
        default_permissions = ("view",)
        indexes = [SparseIndex(fields=["check_at"], name="paceline_feed_check")]

    def __str__(self) -> str:
        return self.feed
