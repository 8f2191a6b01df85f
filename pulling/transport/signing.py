"""Applies a provider's `auth`, a requests auth object, to a hop that is ready to be sent."""

from dataclasses import replace
from typing import Any
from urllib.parse import parse_qsl

from pulling.errors import ConnectionFailed, Unsendable
from pulling.transport import outgoing, urls
from pulling.transport.hop import Hop
from pulling.transport.secrets import Secrets, values_in


def sign(hop: Hop, auth: Any) -> None:
    """Give the hop whatever `auth` changes, and count what it adds among the fetch's secrets."""
    # Only a provider that signs pays for importing requests.
    from requests import PreparedRequest
    from requests.structures import CaseInsensitiveDict

    request = PreparedRequest()
    request.method, request.url, request.body = hop.method, hop.url, hop.unsigned_body or None
    request.headers = CaseInsensitiveDict(hop.headers)
    request.prepare_content_length(request.body)
    try:
        request.prepare_auth(auth)
        origin, _, target = urls.split(urls.encode(_text(request.url)))
        headers = {_text(name): value for name, value in request.headers.items()}
    except Exception as error:
        # It may have failed to fetch a token, as `credentials()` may. Its text could hold the key.
        raise ConnectionFailed(f"the provider's auth failed with {type(error).__name__}") from None
    body = request.body.encode() if isinstance(request.body, str) else request.body
    if origin != hop.origin or not isinstance(body, bytes | None):
        raise Unsendable("the provider's auth must keep the origin, and a body of bytes or text")

    unsigned = CaseInsensitiveDict(hop.headers)
    signed = outgoing.merge(headers)
    added_headers = {name: value for name, value in signed.items() if unsigned.get(name) != value}
    added_params = _params(target) - _params(hop.target)
    secrets = hop.fetch.secrets or Secrets(origin)
    signatures = secrets.signatures | values_in(added_headers, added_params)
    hop.fetch.secrets = replace(secrets, params=secrets.params | added_params, signatures=signatures)
    hop.target, hop.url, hop.headers, hop.signed = target, origin + target, signed, True
    if body is not None:
        hop.body = body


def _params(target: str) -> set[tuple[str, str]]:
    return set(parse_qsl(target.partition("?")[2], keep_blank_values=True))


def _text(value: Any) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else value
