import json
from functools import cached_property
from typing import Any, ClassVar

from django.db import models
from django.db.transaction import on_commit

from pulling.feed import feeds
from pulling.queueing import LANE
from pulling.request import Request
from scheduled_actions.engine import queue
from scheduled_actions.engine.models import Job, JobQuerySet


class QueuedPullQuerySet(JobQuerySet):
    def cancel(self) -> int:
        """Cancel those that wait, keep those in flight from another try, and return how many there were."""
        count = queue.cancel(self.exclude(state=Job.State.RUNNING))
        if flying := list(self.running().filter(cancelled=False).values_list("pk", flat=True)):
            # Locked until the caller's commit, they would hold up the whole batch that they are settled with.
            on_commit(lambda: queue.cancel(Job.objects.filter(pk__in=flying)), robust=True)
        return count + len(flying)

    def pull_now(self) -> int:
        """Make those that wait for their time, or for another try, due at once."""
        return queue.hasten(self)


class QueuedPullManager(models.Manager.from_queryset(QueuedPullQuerySet)):  # type: ignore[misc]
    def get_queryset(self) -> Any:
        return super().get_queryset().filter(lane=LANE).alias(feed=models.F("code"))


class QueuedPull(Job):
    """A pull that waits or is in flight. Twins each have a row, and share one request when their turn comes."""

    objects: ClassVar[QueuedPullQuerySet] = QueuedPullManager()  # type: ignore[assignment]

    class Meta:
        proxy = True
        default_permissions = ("view",)
        permissions = [("cancel_queuedpull", "Can cancel queued pull"), ("hasten_queuedpull", "Can pull now")]

    def __str__(self) -> str:
        return f"{self.request.method} {self.url}"

    @property
    def feed(self) -> str:
        return self.code

    @cached_property
    def request(self) -> Request:
        return stored_request(self.code, self.payload)

    @property
    def url(self) -> str:
        """The URL as it may be shown."""
        return self.request.shown_url

    def earlier_twins(self) -> JobQuerySet:
        """Return the twins that this pull will share, or is sharing, a request with."""
        if self.key is None or self.state == Job.State.WAITING:
            return Job.objects.none()
        return Job.objects.by_key().filter(key=self.key, plain_state=self.state, pk__lt=self.pk)

    def cancel(self) -> bool:
        return bool(QueuedPull.objects.filter(pk=self.pk).cancel())


def stored_request(feed_path: str, payload: str) -> Request:
    """Read a request for show, whether or not its feed still exists and whatever has become of its row."""
    try:
        request = Request.from_stored(json.loads(payload))
    except (ValueError, KeyError, TypeError):
        return Request.from_stored({"url": "(unreadable)"})
    if (feed := feeds.find(feed_path)) and feed.provider and feed.provider.base_url:
        request.url = feed.absolute(request.url)
    return request
