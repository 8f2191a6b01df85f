"""A feed: one kind of request to a provider, and what to do with its responses."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, ClassVar, TypedDict, Unpack

from django.apps import apps

from pulling.provider import Provider
from pulling.receipt import Receipt
from pulling.request import Priority, Request
from pulling.response import Response
from pulling.transport.urls import origin_of
from scheduled_actions.durations import Duration, to_seconds
from scheduled_actions.engine.code import Registry, path_of
from scheduled_actions.engine.retry import Retry
from scheduled_actions.engine.storable import check_integer
from scheduled_actions.triggers import BaseTrigger

if TYPE_CHECKING:
    from pulling.models import ScheduledPull, Statistics

Requests = Request | str | Iterable[Request | str]


class ScheduleOptions(TypedDict, total=False):
    method: str
    params: Any
    headers: dict[str, str] | None
    json: Any
    data: Any
    properties: dict[str, Any] | None
    expires: Duration | datetime | None
    dedupe_key: str | int | None
    log_url: str | None


class RequestOptions(ScheduleOptions, total=False):
    priority: int | None


class Feed:
    """Subclass this in an app's `feeds.py`. A new object is made for each response."""

    provider: ClassVar[type[Provider] | None] = None
    priority: ClassVar[int] = Priority.MEDIUM
    retry: ClassVar[Retry | None] = Retry(times=3, delay=1)
    timeout: ClassVar[Duration] = 30
    max_bytes: ClassVar[int] = 50_000_000
    deduplicate: ClassVar[bool | None] = None  # None: for GET and HEAD only.
    conditional: ClassVar[bool] = False
    stale_after: ClassVar[Duration | None] = None
    atomic: ClassVar[bool] = True
    idempotent: ClassVar[bool] = False
    handler_timeout: ClassVar[Duration | None] = None  # None: PACELINE["HANDLER_TIMEOUT"].
    aliases: ClassVar[Sequence[str]] = ()
    dotted_path: ClassVar[str]

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls.dotted_path = path_of(cls)
        if cls.provider is not None and not (isinstance(cls.provider, type) and issubclass(cls.provider, Provider)):
            raise ValueError(f"provider must be a Provider subclass, not {cls.provider!r:.60}.")
        if cls.provider and cls.provider.has_credentials() and not cls.provider.base_url:
            raise ValueError(f"{cls.provider.__name__} needs a base_url: credentials are sent to that origin only.")
        if not isinstance(cls.retry, Retry | None):
            raise ValueError(f"retry must be a Retry or None, not {cls.retry!r:.60}.")
        check_integer(cls.priority, "priority")
        check_integer(cls.max_bytes, "max_bytes", least=1)
        for name in ("timeout", "stale_after", "handler_timeout"):
            if (value := getattr(cls, name)) is not None or name == "timeout":
                to_seconds(value, name, allow_zero=False)
        feeds.add(cls.dotted_path, cls, vars(cls).get("aliases", ()))

    def on_response(self, response: Response) -> Any:
        """Handle a successful response, in a transaction that commits once. It may be `async def`."""

    def on_error(self, request: Request, error: BaseException) -> Any:
        """Called once, when no try is left."""

    def check(self, response: Response) -> Any:
        """Raise `Throttled` or `BadResponse` for a response that is an error in spite of its status."""

    def scheduled_requests(self, scheduled: "ScheduledPull") -> Any:
        """Return the requests for one tick of a schedule that names none."""
        raise NotImplementedError

    @classmethod
    def request(cls, url: str | Request, **options: Unpack[RequestOptions]) -> Request:
        """Return a request of this feed, checked against its provider."""
        if isinstance(url, Request):
            if options:
                raise ValueError(f"{', '.join(options)} must be given to the Request, not beside it.")
            request = Request.from_stored(url.stored())
        else:
            request = Request(url, **options)
        cls.absolute(request.url)
        request.feed = cls
        return request

    @classmethod
    def pull(cls, url: str | Request, *, delay: Duration | None = None, **options: Unpack[RequestOptions]) -> Receipt:
        """Queue one request, in the caller's transaction."""
        return cls.pull_many([cls.request(url, **options) if options else url], delay=delay)[0]

    @classmethod
    def pull_many(cls, requests: Requests, *, delay: Duration | None = None) -> list[Receipt]:
        """Queue many requests at once. If any is refused, none is queued."""
        from pulling.queueing import enqueue, tickets

        return enqueue(
            cls.dotted_path, tickets(cls, requests), delay=to_seconds(delay, "delay") if delay is not None else 0
        )

    @classmethod
    def schedule(
        cls,
        key: str,
        requests: Requests | None = None,
        *,
        every: Duration | None = None,
        trigger: BaseTrigger | None = None,
        delay: Duration | None = None,
        times: int | None = None,
        priority: int | None = None,
        replace: bool = True,
        **options: Unpack[ScheduleOptions],
    ) -> "ScheduledPull":
        """Pull regularly, or with neither `every` nor `trigger`, once. There is one schedule for each key."""
        if options:
            if not isinstance(requests, str):
                raise ValueError(f"{', '.join(options)} can go beside one URL only; give them to each Request.")
            requests = Request(requests, **options)
        scheduled: ScheduledPull = apps.get_model("pulling.ScheduledPull").objects.put(
            cls,
            key,
            requests,
            every=every,
            trigger=trigger,
            delay=delay,
            times=times,
            priority=priority,
            replace=replace,
        )
        return scheduled

    @classmethod
    def statistics(cls) -> "Statistics":
        statistics: Statistics = apps.get_model("pulling.Tally").objects.of(cls.dotted_path)
        return statistics

    @classmethod
    def absolute(cls, url: str) -> str:
        """Return a cleaned URL in full. A path is added to the whole of `base_url`, its own path included."""
        if url.startswith(("http://", "https://")):
            return url
        if not (cls.provider and cls.provider.base_url):
            raise ValueError(f"url must be absolute, since {cls.__name__} has no provider with a base_url.")
        base = cls.provider.base_url
        return base + url if url[:1] in ("", "?") else f"{base.rstrip('/')}/{url.lstrip('/')}"

    @classmethod
    def queue_for(cls, absolute_url: str) -> str:
        """Name whom a request's limits and pauses belong to: the provider, or else the origin."""
        return cls.provider.dotted_path if cls.provider else origin_of(absolute_url)


feeds: Registry[type[Feed]] = Registry("feed")
