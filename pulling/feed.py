"""A feed: one kind of request to a provider, and what to do with its responses."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from types import EllipsisType
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypedDict, Unpack

from asgiref.sync import sync_to_async
from django.apps import apps

from pulling import accounts, base_urls, echoes
from pulling.provider import Provider
from pulling.queues import queue_of
from pulling.receipt import Receipt
from pulling.request import Priority, Request, check_account
from pulling.response import Response
from pulling.transport.secrets import Secrets
from pulling.transport.urls import origin_of
from scheduled_actions.conf import conf
from scheduled_actions.durations import Duration, to_seconds
from scheduled_actions.engine import Retry, code_paths, storable
from scheduled_actions.triggers import BaseTrigger

if TYPE_CHECKING:
    from pulling.models import ScheduledPull, Statistics

Requests = Request | str | Iterable[Request | str]
AccountOrInherited = str | int | EllipsisType | None
UNKNOWN_BASE_URL = "https://account.invalid"
STREAM_MAX_BYTES = 10_000_000_000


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
    cost: int


class RequestOptions(ScheduleOptions, total=False):
    priority: int | None
    account: str | int | None


class Feed:
    """Subclass this in an app's `feeds.py`. A new object is made for each response."""

    provider: ClassVar[type[Provider] | None] = None
    priority: ClassVar[int] = Priority.MEDIUM
    retry: ClassVar[Retry | None] = Retry(times=3, delay=1)
    timeout: ClassVar[Duration] = 30
    max_bytes: ClassVar[int] = 50_000_000  # For a stream, the default is `STREAM_MAX_BYTES`.
    stream: ClassVar[bool] = False
    keep_responses: ClassVar[Duration | Literal[False] | None] = None  # None: only those whose handler failed.
    batch_size: ClassVar[int] = 500
    deduplicate: ClassVar[bool | None] = None  # None: for GET and HEAD only.
    conditional: ClassVar[bool] = False
    stale_after: ClassVar[Duration | None] = None
    atomic: ClassVar[bool] = True
    idempotent: ClassVar[bool] = False
    public_only: ClassVar[bool] = False
    handler_timeout: ClassVar[Duration | None] = None  # None: PACELINE["HANDLER_TIMEOUT"].
    pulls_only_for_runs: ClassVar[bool] = False  # True for a sync.
    aliases: ClassVar[Sequence[str]] = ()
    dotted_path: ClassVar[str]
    _takes_batches: ClassVar[bool] = False
    _forms_groups: ClassVar[bool] = False  # If so, it has `_as_a_group`, as a sync does.

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls.dotted_path = code_paths.path_of(cls)
        if cls.provider is not None and not (isinstance(cls.provider, type) and issubclass(cls.provider, Provider)):
            raise ValueError(f"provider must be a Provider subclass, not {cls.provider!r:.60}.")
        if cls.provider and cls.provider.has_credentials() and not cls.provider.base_url:
            raise ValueError(f"{cls.provider.__name__} needs a base_url: credentials are sent to that origin only.")
        if not isinstance(cls.retry, Retry | None):
            raise ValueError(f"retry must be a Retry or None, not {cls.retry!r:.60}.")
        storable.check_integer(cls.priority, "priority")
        storable.check_integer(cls.max_bytes, "max_bytes", least=1)
        for name in ("timeout", "stale_after", "handler_timeout"):
            if (value := getattr(cls, name)) is not None or name == "timeout":
                to_seconds(value, name, allow_zero=False)
        if cls.keep_responses is not None and cls.keep_responses is not False:
            to_seconds(cls.keep_responses, "keep_responses", allow_zero=False)
        # The class nearest to this one that has either handler decides. If it has both, the second is its own helper.
        nearest = next(names for names in map(vars, cls.__mro__) if names.keys() & {"on_response", "on_responses"})
        cls._takes_batches = "on_response" not in nearest
        if cls._takes_batches:
            storable.check_integer(cls.batch_size, "batch_size", least=1)
        feeds.add(cls.dotted_path, cls, vars(cls).get("aliases", ()))

    def on_response(self, response: Response) -> Any:
        """Handle a successful response, in a transaction that commits once. It may be `async def`."""

    def on_responses(self, responses: list[Response]) -> Any:
        """In place of `on_response`, handle those at hand in one transaction. They are all of one account."""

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
        if not isinstance(url, Request):
            request = cls.with_account(Request(url, **options))
        elif others := [name for name in options if name != "account"]:
            raise ValueError(f"{', '.join(others)} must be given to the Request, not beside it.")
        else:
            request = cls.with_account(url.copy(), options.get("account", ...))
        cls.url_at_the_call(request)
        if secrets := cls.secrets_at_hand():
            request = echoes.safe_to_store(cls, request, secrets)
        request.feed = cls
        return request

    @classmethod
    def pull(cls, url: str | Request, *, delay: Duration | None = None, **options: Unpack[RequestOptions]) -> Receipt:
        """Queue one request, in the caller's transaction."""
        return cls.pull_many([cls.request(url, **options) if options else url], delay=delay)[0]

    @classmethod
    def pull_many(
        cls, requests: Requests, *, delay: Duration | None = None, account: AccountOrInherited = ...
    ) -> list[Receipt]:
        """Queue many requests at once. If any is refused, none is queued. `account` is for those that name none."""
        from pulling.queueing import enqueue_as_members, handler_call, job_templates

        templates, seconds = job_templates(cls, requests, account), 0 if delay is None else to_seconds(delay, "delay")
        if call := handler_call.get():
            return call.pull(cls, templates, seconds)
        return enqueue_as_members(cls.dotted_path, templates, delay=seconds)

    @classmethod
    async def apull(
        cls, url: str | Request, *, delay: Duration | None = None, **options: Unpack[RequestOptions]
    ) -> Receipt:
        return await sync_to_async(cls.pull)(url, delay=delay, **options)

    @classmethod
    async def apull_many(
        cls, requests: Requests, *, delay: Duration | None = None, account: AccountOrInherited = ...
    ) -> list[Receipt]:
        return await sync_to_async(cls.pull_many)(requests, delay=delay, account=account)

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
        account: AccountOrInherited = ...,
        **options: Unpack[ScheduleOptions],
    ) -> "ScheduledPull":
        """Pull regularly, or with neither `every` nor `trigger`, once. Each account and key has one schedule."""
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
            account=account,
        )
        return scheduled

    @classmethod
    def statistics(cls) -> "Statistics":
        statistics: Statistics = apps.get_model("pulling.Tally").objects.of(cls.dotted_path)
        return statistics

    @classmethod
    def seconds_for_handler(cls) -> float:
        timeout = cls.handler_timeout
        return conf().HANDLER_TIMEOUT if timeout is None else to_seconds(timeout, "handler_timeout")

    @classmethod
    def max_bytes_of_a_stream(cls) -> int:
        has_own = any("max_bytes" in vars(each) for each in cls.__mro__ if each is not Feed)
        return cls.max_bytes if has_own else STREAM_MAX_BYTES

    @classmethod
    def absolute(cls, url: str, account_base_url: str = "") -> str:
        """Return a cleaned URL in full. A path is added to the whole of `base_url`, its own path included."""
        base = account_base_url or (cls.provider.base_url if cls.provider else "")
        if url.startswith(("http://", "https://")):
            if base and (".." in url or "%" in url):
                base_urls.check_absolute(base, url)
            return url
        if not base:
            raise ValueError(f"url must be absolute, since {cls.__name__} has no provider with a base_url.")
        return base_urls.join(base, url)

    @classmethod
    def url_at_the_call(cls, request: Request) -> str:
        """Return a request's URL in full, as far as is known without reading its account's row."""
        has_only_accounts_bases = request.account is not None and cls.provider and not cls.provider.base_url
        return cls.absolute(request.url, UNKNOWN_BASE_URL if has_only_accounts_bases else "")

    @classmethod
    def account_for(cls, named: AccountOrInherited) -> str | None:
        """Return the account that a call has named, or else that of the handler which makes it."""
        account = accounts.inherited(cls.provider) if named is ... else None if named is None else check_account(named)
        if account is not None and not cls.provider:
            raise ValueError(f"account needs a provider, and {cls.__name__} has none.")
        return account

    @classmethod
    def with_account(cls, request: Request, named: AccountOrInherited = ...) -> Request:
        """Return the request, or a copy of it that has the account which its call names or inherits."""
        if not request.names_account:
            account = cls.account_for(named)
            return request if account is None and named is ... else request.copy(account=account)
        if cls.account_for(request.account if named is ... else named) != request.account:
            raise ValueError(f"account is {named!r:.60}, but a request has the account {request.account!r}.")
        return request

    @classmethod
    def secrets_at_hand(cls) -> Secrets | None:
        """Return the secrets that a request made now might hold: a response's, or else those of `base_url`."""
        return echoes.in_hand.get() or (cls.provider.base_url_secrets() if cls.provider else None)

    @classmethod
    def queue_for(cls, absolute_url: str, account: str | None = None) -> str:
        """Name whom a request's limits and pauses belong to: the provider and its account, or else the origin."""
        return queue_of(cls.provider.dotted_path, account) if cls.provider else origin_of(absolute_url)


feeds: code_paths.ClassIndex[type[Feed]] = code_paths.ClassIndex("feed")


def feeds_of(provider: type[Provider] | None) -> list[str]:
    """Return the present names of a provider's feeds."""
    return [path for path, feed in feeds.defined.items() if provider and feed.provider is provider]
