from datetime import timedelta
from itertools import islice
from typing import ClassVar

from django.db import models
from django.db.transaction import atomic

from pulling.feed import feeds
from pulling.queues import REPLAY_LANE, queue_of
from pulling.receipt import CLOCK_ERROR, Receipt
from pulling.request import Request
from scheduled_actions.engine import ExactCharField, PrimaryQuerySet, Row, SparseIndex, clock, queue, storable

QUEUED_AT_ONCE = 5000


def of_job(job_id: int | None) -> models.Q:
    """Match the row of the pull that had this id in the queue, or that it rode on. No index serves this."""
    return models.Q(job_id=job_id) | models.Q(duplicate_ids__contains=f",{job_id},")


class PullQuerySet(PrimaryQuerySet["Pull"]):
    def retry(self) -> int:
        """Queue again those that did not succeed and have not been retried, and return how many."""
        return sum(pull.retry() is not None for pull in self.filter(retried_at=None).exclude(payload="").in_pages())

    def replay(self) -> int:
        """Have their kept responses handed to their feeds' present code, oldest first, and return how many."""
        chosen = Pull.objects.filter(pk__in=[pull.pk for pull in self]) if self.query.is_sliced else self
        kept = chosen.filter(kept_until__gt=clock.now()).order_by("received_at", "pk")
        rows, count = iter(kept.values_list("pk", "feed", "account")), 0
        with atomic():
            while page := list(islice(rows, QUEUED_AT_ONCE)):
                count += len(
                    queue.enqueue(REPLAY_LANE, [job for row in page if (job := _replay_job(*row))], priority=0)
                )
        return count


class Pull(Row):
    """A pull that has ended. Twins that shared a request share a row."""

    class Status(models.TextChoices):
        SUCCEEDED = "succeeded"
        FAILED = "failed"
        CANCELLED = "cancelled"
        EXPIRED = "expired"

    job_id = models.BigIntegerField(help_text="The id that it had in the queue.")
    due_at = models.DateTimeField()
    ended_at = models.DateTimeField()
    tries = models.BigIntegerField(default=1)
    size = models.BigIntegerField(null=True, help_text="The body's bytes, after decompression.")
    elapsed = models.FloatField(null=True, help_text="The seconds that the last exchange took.")
    duplicates = models.IntegerField(default=0)
    duplicate_ids = models.TextField(db_default="", help_text="The ids that the later twins had, as in ',8,9,'.")
    http_status = models.SmallIntegerField("HTTP status", null=True)
    status = models.CharField(max_length=10, choices=Status)
    feed = ExactCharField(max_length=storable.PATH_LENGTH)
    account = ExactCharField(max_length=storable.NAME_LENGTH, null=True)
    schedule_id = models.BigIntegerField(null=True, help_text="The schedule whose tick it was part of.")
    method = models.CharField(max_length=20, default="GET")
    url = models.TextField("URL", help_text="With secrets masked, or the request's `log_url`.")
    error = models.TextField(default="")
    payload = models.TextField(
        default="", help_text="The request, kept for a retry. It may hold secrets: never show it."
    )
    received_at = models.DateTimeField(null=True, help_text="When its response came, if that was kept.")
    kept_until = models.DateTimeField(null=True, help_text="Until then, its response can be replayed.")
    replayed_at = models.DateTimeField(null=True, help_text="`status` and `error` are those of the last replay.")
    retried_at = models.DateTimeField(null=True)
    retried_as = models.BigIntegerField(null=True, help_text="The id that its retry got in the queue.")

    objects: ClassVar[PullQuerySet] = PullQuerySet.as_manager()  # type: ignore[assignment]

    class Meta(Row.Meta):
        default_permissions = ("view",)
        permissions = [("retry_pull", "Can retry pull"), ("replay_pull", "Can replay pull")]
        get_latest_by = "id"
        indexes = [
            models.Index(fields=["status", "ended_at"], name="paceline_pull_age"),
            models.Index(fields=["feed", "id"], name="paceline_pull_feed"),
            SparseIndex(fields=["account", "id"], name="paceline_pull_account"),
            SparseIndex(fields=["schedule_id", "id"], name="paceline_pull_schedule"),
        ]

    def __str__(self) -> str:
        return f"{self.method} {self.url}"

    def retry(self) -> Receipt | None:
        """Queue the same request again, once.

        Return None if it succeeded, has been retried, was a poll's or a sync's, or its feed is gone.
        """
        if not self.can_be_retried:
            return None
        row, now = Pull.objects.filter(pk=self.pk), clock.now()
        with atomic():
            if not row.filter(retried_at=None).exclude(payload="").update(retried_at=now):
                return None
            request = Request.from_payload(self.payload).copy(account=self.account, expires=None)
            receipt = feeds.get(self.feed).pull(request)
            row.update(retried_as=receipt.id)
        self.retried_at, self.retried_as = now, receipt.id
        return receipt

    def ended_retry(self) -> "Pull | None":
        """Find its retry in the history. No index has a pull's id in the queue, so this reads what has ended since."""
        if not self.retried_at:
            return None
        since = self.retried_at - timedelta(seconds=CLOCK_ERROR)
        later = Pull.objects.filter(of_job(self.retried_as), ended_at__gte=since).order_by("ended_at")
        return next(filter(None, (later.filter(status=status).first() for status in Pull.Status)), None)

    @property
    def can_be_retried(self) -> bool:
        """A sync's page is asked for again by retrying its run."""
        feed = feeds.find(self.feed)
        return bool(self.payload and not self.retried_at and feed and not feed.pulls_only_for_runs)

    @property
    def is_kept(self) -> bool:
        return self.kept_until is not None and self.kept_until > clock.now()

    def replay(self) -> int:
        """Have its response handed to its feed's present code. Return 1, or 0 if none is kept or its feed is gone."""
        return Pull.objects.filter(pk=self.pk).replay()


def replay_key(account_queue: str) -> int:
    """Return the `Job.key` of an account's replays, by which they are found when it is removed."""
    return storable.digest(f"{REPLAY_LANE}\0{account_queue}".encode())


def _replay_job(pk: int, feed_path: str, account: str | None) -> dict[str, object] | None:
    if not (feed := feeds.find(feed_path)):
        return None
    key = replay_key(queue_of(feed.provider.dotted_path, account)) if account is not None and feed.provider else None
    return {"code": feed.dotted_path, "queue": feed.dotted_path, "key": key, "payload": str(pk)}
