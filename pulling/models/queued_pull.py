from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import Any, ClassVar

from django.db import models
from django.db.models.functions import StrIndex, Substr
from django.db.models.lookups import GreaterThan
from django.db.transaction import on_commit

from pulling import turns
from pulling.accounts import own_base_urls
from pulling.feed import feeds
from pulling.provider import providers
from pulling.queues import AFTER_SEPARATOR, LANES, SEPARATOR, account_in, queue_of, turn_queue_of
from pulling.request import Request
from scheduled_actions.engine import Job, JobQuerySet, queue


class QueuedPullQuerySet(JobQuerySet):
    def of_provider(self, path: str) -> "QueuedPullQuerySet":
        """Keep the pulls of a provider and of its accounts, under any name that it has had."""
        wanted = models.Q(queue__in=providers.names(path))
        for name in providers.names(path):
            wanted |= models.Q(queue__gt=turn_queue_of(name), queue__lt=name + AFTER_SEPARATOR)
        return self.filter(wanted)

    def cancel(self) -> int:
        """Cancel those that wait, keep those in flight from another try, and return how many there were."""
        count = queue.cancel(self.exclude(state=Job.State.RUNNING))
        if flying := list(self.running().filter(cancelled=False).values_list("pk", flat=True)):
            # Locked until the caller's commit, they would hold up the whole batch that they are recorded with.
            on_commit(lambda: queue.cancel(Job.objects.filter(pk__in=flying)), robust=True)
        return count + len(flying)

    def pull_now(self) -> int:
        """Make those that wait for their time, or for another try, due at once."""
        return queue.bring_forward(self)


class QueuedPullManager(models.Manager.from_queryset(QueuedPullQuerySet)):  # type: ignore[misc]
    def get_queryset(self) -> Any:
        start = StrIndex("queue", models.Value(SEPARATOR))
        account = models.Case(models.When(GreaterThan(start, 0), Substr("queue", start + 1)))
        pulls = super().get_queryset().filter(lane__in=LANES).exclude(code=turns.CODE)
        return pulls.alias(feed=models.F("code"), account=account)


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

    @property
    def account(self) -> str | None:
        return account_in(self.queue)

    @cached_property
    def request(self) -> Request:
        return stored_request(self.code, self.payload, self.account, self.account_base_url)

    @cached_property
    def account_base_url(self) -> str:
        """Empty unless its account has one of its own. It may hold a secret."""
        return own_base_urls([self.queue]).get(self.queue, "")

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


def stored_request(feed_path: str, payload: str, account: str | None = None, base_url: str = "") -> Request:
    """Read a request for show, whether or not its feed still exists and whatever has become of its row.

    `base_url` is that of its account, if that has one of its own.
    """
    try:
        request = Request.from_payload(payload)
    except (ValueError, KeyError, TypeError):
        return Request.from_stored({"url": "(unreadable)"})
    if account is not None:
        request.account, request.account_base_url = account, base_url
    if (feed := feeds.find(feed_path)) and feed.provider and (base_url or feed.provider.base_url):
        request.feed = feed
        with suppress(ValueError):  # Its path leaves `base_url`, and it will fail for that.
            request.url = feed.absolute(request.url, base_url)
    return request


def stored_requests(feed_path: str, payloads: Iterable[str], account: str | None) -> list[Request]:
    """Read requests of one feed and account for show."""
    feed = feeds.find(feed_path)
    name = queue_of(feed.provider.dotted_path, account) if feed and feed.provider else ""
    base_url = own_base_urls([name]).get(name, "")
    return [stored_request(feed_path, payload, account, base_url) for payload in payloads]
