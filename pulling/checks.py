import inspect
from collections.abc import Iterator
from typing import Any

from django.core.checks import CheckMessage, Error, Warning

from pulling.credentials import is_auth
from pulling.feed import Feed, feeds
from pulling.provider import Provider, providers
from pulling.syncs import checks as sync_checks
from pulling.syncs.sync import Sync
from scheduled_actions.code_checks import misspellings

PROVIDER_SLIPS = {"rate_limit": "rate", "limit": "rate", "headers": "credentials", "timeout": "the feed's timeout"}
FEED_SLIPS = {
    "retries": "retry",
    "on_success": "on_response",
    "on_failure": "on_error",
    "rate": "the provider's rate",
    "rate_limit": "the provider's rate",
    "max_in_flight": "the provider's max_in_flight",
}
SYNC_SLIPS = {"pagination": "paging", "url": "path", "primary_key": "key", "timezone": "time_zone"}


def check_code(**_: Any) -> list[CheckMessage]:
    syncs = [feed for feed in feeds.choices.values() if issubclass(feed, Sync)]
    return [
        *misspellings(providers.choices.values(), Provider, PROVIDER_SLIPS),
        *misspellings(feeds.choices.values(), Feed, FEED_SLIPS),
        *misspellings(syncs, Sync, SYNC_SLIPS),
        *(message for sync in syncs for message in sync_checks.messages(sync)),
        *(message for feed in feeds.choices.values() for message in _ignored_options(feed)),
        *(message for provider in providers.choices.values() for message in (*_auth(provider), *_own_names(provider))),
    ]


def _ignored_options(feed: type[Feed]) -> Iterator[CheckMessage]:
    problems = []
    if {"on_response", "on_responses"} <= vars(feed).keys():
        problems.append("on_responses is not called, since the class has on_response too")
    if not isinstance(feed.stream, bool):
        problems.append("stream is neither True nor False, so its bodies are not streamed")
    if feed.stream is True and feed.keep_responses:
        problems.append("keep_responses does nothing, since a stream is not kept")
    for problem in problems:
        hint = "Remove it; or, if it is for the class's own use, rename it."
        yield Warning(f"{feed.__name__}.{problem}.", hint=hint, obj=feed, id="pulling.W002")


def _auth(provider: type[Provider]) -> Iterator[CheckMessage]:
    name, auth = provider.__name__, inspect.getattr_static(provider, "auth")
    hint = "If it is for the class's own use, rename it."
    if inspect.isfunction(auth) and auth.__code__.co_argcount < 2 and not auth.__code__.co_flags & inspect.CO_VARARGS:
        hint += " Wrap a plain function in staticmethod()."
        yield Error(f"{name}.auth must take self and a request.", hint=hint, obj=provider, id="pulling.E001")
    elif not (is_auth(auth) or hasattr(auth, "__get__")):
        yield Error(f"{name}.auth is not a requests auth object.", hint=hint, obj=provider, id="pulling.E001")
    elif auth is not None and provider.credentials is not Provider.credentials:
        message = f"{name}.auth is applied to every request, after credentials()."
        yield Warning(message, hint=hint, obj=provider, id="pulling.W001")


def _own_names(provider: type[Provider]) -> Iterator[CheckMessage]:
    """Find what a class has of its own under a name that Paceline reads."""
    problems = {}
    if isinstance(provider.reserve, bool) or not (
        isinstance(provider.reserve, int | float) and 0 <= provider.reserve < 1
    ):
        problems["reserve"] = "must be a share of each quota, from 0 up to but not including 1"
    try:
        inspect.signature(provider.observe).bind("self", "response")
    except TypeError:
        problems["observe"] = "is called with each response, so it must take self and that"
    for name, problem in problems.items():
        hint = "If it is for the class's own use, rename it."
        yield Error(f"{provider.__name__}.{name} {problem}.", hint=hint, obj=provider, id="pulling.E002")
