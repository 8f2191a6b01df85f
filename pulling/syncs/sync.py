"""A sync: a paged API, and the Django model that is kept in step with it."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

from asgiref.sync import sync_to_async

from pulling import json_paths
from pulling.errors import BadPage
from pulling.feed import AccountOrInherited, Feed, feeds
from pulling.json_paths import ABSENT, Path
from pulling.paging import Style, with_param
from pulling.provider import Provider
from pulling.request import Request
from pulling.response import Response
from pulling.syncs import arguments, reading
from pulling.syncs.bookmarks import Since, Token
from pulling.syncs.hooks import overrides
from scheduled_actions.durations import Duration
from scheduled_actions.engine import Retry
from scheduled_actions.triggers import BaseTrigger

if TYPE_CHECKING:
    from django.db.models import Model

    from pulling.models import ScheduledPull, SyncRun


class Sync(Feed):
    """Subclass this in an app's `feeds.py`. Each page of a run is a pull of this feed."""

    path: ClassVar[str] = ""
    method: ClassVar[str] = "GET"
    params: ClassVar[Mapping[str, Any] | None] = None
    headers: ClassVar[Mapping[str, str] | None] = None
    json: ClassVar[Any] = None
    paging: ClassVar[Style | None] = None
    records: ClassVar[Path | None] = None

    model: ClassVar["type[Model] | None"] = None
    scope: ClassVar[Mapping[str, str]] = {}
    shared: ClassVar[str | Sequence[str]] = ()
    key: ClassVar[str | Sequence[str]] = ()
    fields: ClassVar[Mapping[str, Path]] = {}
    since: ClassVar[Since | Token | None] = None
    missing: ClassVar[str] = "keep"
    time_zone: ClassVar[str | None] = None  # Of the provider's times that name none.

    idempotent = True
    pulls_only_for_runs = True
    retry: ClassVar[Retry | None] = Retry(times=14, delay=1, max_delay=600)  # About an hour.

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # A group may be undone for another page's fault, and these hooks are the ones that write or have effects.
        has_hooks = (
            overrides(cls, "on_change") or cls.on_response is not Sync.on_response or cls.check is not Feed.check
        )
        cls._forms_groups = not has_hooks and (cls.provider or Provider).observe is Provider.observe

    @classmethod
    def _as_a_group(cls, refs: Sequence[str | None]) -> AbstractContextManager[None]:
        from pulling.syncs import pages

        return pages.as_a_group(cls, refs)

    @cached_property
    def account(self) -> str | None:
        return _run_in_hand().account

    @cached_property
    def keywords(self) -> dict[str, Any]:
        return dict(_run_in_hand().keywords)

    def row(self, record: Any) -> Mapping[str, Any] | None:
        """Return a record's values by model field, or None to leave it out."""
        found = {name: json_paths.find(record, path) for name, path in self.fields.items()}
        return {name: value for name, value in found.items() if value is not ABSENT}

    def rows(self, records: list[Any]) -> Iterable[Mapping[str, Any] | None]:
        """Do as `row` does for many records. It is called again with fewer, to find one that is at fault."""
        return [self.row(record) for record in records]

    def is_removed(self, record: Any) -> bool:
        """Say whether a record only tells of its own deletion."""
        return False

    def on_change(self, created: list[Any], updated: list[Any], removed: list[Any]) -> Any:
        """Take the primary keys of the rows that changed, in the transaction that wrote them."""

    def first_request(self, since: Any) -> Request:
        """Return the request for the first page. `since` is the bookmark as it is sent, or None in a full run."""
        if since is not None and isinstance(self.since, Token) and not self.since.param:
            return Request(since, headers=self.headers)
        url = arguments.filled(self.path, self.account, self.keywords)
        request = Request(url, self.method, self.params, self.headers, self.json)
        if since is not None and self.since and self.since.param:
            return with_param(request, self.since.param, since)
        return request

    def next_request(self, response: Response) -> Request | None:
        """Return the request for the next page, or None after the last."""
        return self.paging.next_request(reading.page_of(self, response)) if self.paging else None

    def parse(self, response: Response) -> Iterable[Any]:
        """Return a page's records."""
        return reading.from_json(response, self.records).records

    def on_response(self, response: Response) -> None:
        from pulling.syncs import pages

        if response.replayed:  # Its run has gone on, or has ended.
            self.apply(reading.page_of(self, response).records, account=self.account, **self.keywords)
        else:
            pages.handle(self, response)

    def scheduled_requests(self, scheduled: "ScheduledPull") -> None:
        from pulling.syncs import starting

        starting.tick(type(self), scheduled)

    @classmethod
    def run(
        cls,
        *,
        account: AccountOrInherited = ...,
        full: bool = False,
        force: bool = False,
        priority: int | None = None,
        delay: Duration | None = None,
        **keywords: Any,
    ) -> "SyncRun":
        """Queue a run, in the caller's transaction. `full` ignores the bookmark; `force` removes however many rows."""
        from pulling.syncs import starting

        return starting.run(cls, account, keywords, full=full, force=force, priority=priority, delay=delay)

    @classmethod
    async def arun(cls, **options: Any) -> "SyncRun":
        return await sync_to_async(cls.run)(**options)

    @classmethod
    def schedule(  # type: ignore[override]
        cls,
        *,
        account: AccountOrInherited = ...,
        every: Duration | None = None,
        trigger: BaseTrigger | None = None,
        full_every: Duration | None = None,
        delay: Duration | None = None,
        times: int | None = None,
        priority: int | None = None,
        replace: bool = True,
        **keywords: Any,
    ) -> "ScheduledPull":
        """Run regularly. There is one schedule for each account and set of keywords."""
        from pulling.syncs import starting

        pace = {"every": every, "trigger": trigger, "delay": delay, "times": times, "priority": priority}
        return starting.schedule(cls, account, keywords, full_every, replace=replace, **pace)

    @classmethod
    def apply(cls, records: Any, /, *, account: AccountOrInherited = ..., **keywords: Any) -> "SyncRun":
        """Write records at once, in the caller's transaction. The run is stored only if it has rejected any."""
        from pulling.syncs import applying

        return applying.apply(cls, records, account, keywords)

    @classmethod
    def pull_many(cls, *args: Any, **kwargs: Any) -> NoReturn:
        raise ValueError(f"{cls.__name__} is a sync, which makes its own pulls: call run().")


del feeds.defined[Sync.dotted_path]  # It is only a base, and no feed of the site's.


def _run_in_hand() -> "SyncRun":
    """The worker makes the object that it calls `check` and `on_error` on, and gives it nothing."""
    from pulling.syncs import pages

    if (run := pages.run_in_hand()) is None:
        raise BadPage("This page belongs to no run.")
    return run
