"""Keeps the secrets that a provider echoes, as in a link to the next page, out of the database and the logs."""

import json
from collections.abc import Sequence
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from pulling import encryption
from pulling.request import Request
from pulling.response import Response, StreamedResponse
from pulling.transport.secrets import Secrets
from pulling.transport.urls import origin_of

if TYPE_CHECKING:
    from pulling.feed import Feed

# Set while the site's code has a response in hand, to the secrets that went with its request.
in_hand: ContextVar[Secrets | None] = ContextVar("secrets_in_hand", default=None)


def safe_to_store(feed: "type[Feed]", request: Request, secrets: Secrets) -> Request:
    """Return the request without the parameters that credentials will add, and encrypted if it holds a secret still.

    Raise ValueError if its URL would take one to an origin that is no provider's.
    """
    url, provider = feed.url_at_the_call(request), feed.provider
    origin, base = origin_of(url), provider.base_url if provider else ""
    request = request.copy()
    if origin == secrets.origin:
        if provider and provider.has_credentials():
            request.url = secrets.without_params(request.url)
    elif not base or origin != origin_of(base):
        if not (cleaned := secrets.for_another_origin(url)):
            raise ValueError("url holds a provider's secret, and leads to another origin.")
        request.url = cleaned
    if provider and provider.base_url_secrets() and request.url.startswith(start := base.rstrip("/") + "/"):
        request.url = "/" + request.url.removeprefix(start).lstrip("/")
    text = json.dumps(request.stored(), ensure_ascii=False) + (request.data or b"").decode("latin-1")
    if secrets.occur_in(text):
        request.seal(shown_url=secrets.masked(feed.url_at_the_call(request)))
    return request


def take_in_hand(response: Response) -> None:
    """Call this in a job's own context, before the site's code gets a response."""
    if (secrets := response.secrets) is not None:
        in_hand.set(secrets)
        # Each request has new signatures, and each account its own secrets: too many to mask them all.
        if secrets.signatures or (response.request and response.request.account is not None):
            echoed(response).keep_masked()


def take_all_in_hand(responses: Sequence[Response]) -> None:
    """Do the same for responses of one feed and account, whose requests may each have had other secrets."""
    for response in responses:
        take_in_hand(response)
    if len(distinct := {id(each.secrets): each.secrets for each in responses if each.secrets}) > 1:
        in_hand.set(Secrets.union(list(distinct.values())))


def echoed(response: Response) -> Secrets:
    """Return those of its request's secrets that a response may hold."""
    if not response.secrets:
        return Secrets("")
    if isinstance(response, StreamedResponse):  # It may be too long to search.
        return response.secrets
    return response.secrets.echoed_in(response.content, repr((response.url, response.headers.pairs())).encode())


def response_to_json(response: Response) -> dict[str, Any]:
    """Return `response.to_json()`; or, if it echoes a secret, that encrypted beside its status and `Retry-After`."""
    if not (secrets := echoed(response)):
        return response.to_json()
    timing = [(name, value) for name in ("date", "retry-after") for value in response.headers.get_all(name)]
    sealed = encryption.encrypt(json.dumps([response.to_json(), secrets.to_json()]).encode())
    return Response(response.status, timing, elapsed=response.elapsed).to_json() | {"sealed": sealed}


def response_from_json(stored: dict[str, Any]) -> Response:
    if "sealed" not in stored:
        return Response.from_json(stored)
    plain, secrets = json.loads(encryption.decrypt(stored["sealed"]))
    response = Response.from_json(plain)
    response.secrets = Secrets.from_json(secrets)
    response.secrets.keep_masked()
    return response
