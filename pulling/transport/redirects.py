"""Where a redirect leads, and what may go along."""

from dataclasses import replace
from urllib.parse import unquote

from pulling import errors
from pulling.headers import Headers
from pulling.transport import addresses, cookies, outgoing, urls
from pulling.transport.hop import Hop
from pulling.transport.secrets import SHORTEST, Secrets, password_in

MOST_REDIRECTS = 10
STATUSES = frozenset({301, 302, 303, 307, 308})
_WOULD_LEAK = "a redirect would take a secret to another origin"


def follow(hop: Hop, status: int, base: str, headers: Headers) -> Hop:
    """Return the hop that comes next. `base` is this one's URL, without credentials."""
    fetch = hop.fetch
    fetch.redirected = True
    if hop.redirects == MOST_REDIRECTS:
        raise errors.TooManyRedirects(f"more than {MOST_REDIRECTS} redirects")
    hop.time_left()
    following = Hop(fetch, hop.gate)
    following.redirects = hop.redirects + 1
    try:
        address = urls.resolve(base, headers.get_all("location")[0])
    except ValueError:
        raise errors.BadRedirect("a redirect leads to no valid HTTP or HTTPS URL") from None
    origin, secrets = urls.origin_of(address), _secrets_of(hop)
    # An origin gets back what it has itself just said, and so does its host over TLS.
    is_stranger = origin not in (secrets.origin, hop.origin, hop.origin.replace("http:", "https:"))
    if not (cleaned := secrets.for_another_origin(address) if is_stranger else secrets.without_params(address)):
        raise errors.BadRedirect(_WOULD_LEAK)
    following.address = cleaned

    if (status == 303 and hop.method != "HEAD") or (status in (301, 302) and hop.method == "POST"):
        following.method, following.unsigned_body = "GET", None
    else:
        following.method, following.unsigned_body = hop.method, hop.unsigned_body
    following.body = following.unsigned_body
    if is_stranger and secrets and following.body and secrets.occur_in(following.body.decode("latin-1")):
        raise errors.BadRedirect(_WOULD_LEAK)

    following.cookies = hop.cookies
    if set_cookies := headers.get_all("set-cookie"):
        following.cookies = hop.cookies or cookies.Cookies()
        following.cookies.take(base, set_cookies)

    if hop.peer:
        following.public_only = hop.public_only or addresses.is_public(hop.peer)
    elif hop.public_only:
        following.public_only, following.led_by = True, hop.led_by
    elif origin != hop.origin:
        following.led_by = hop.origin
    return following


def add_cookies(hop: Hop, jar: cookies.Cookies) -> None:
    """Give a hop the cookies that the redirects before it have set."""
    secrets, due = _secrets_of(hop), jar.for_url(hop.origin + hop.target)
    if hop.origin != secrets.origin:
        due = [cookie for cookie in due if not secrets.occur_in(cookie)]
    if due:
        header = cookies.joined(Headers(hop.headers).get("cookie", ""), due)
        hop.headers = outgoing.merge(hop.headers, {"Cookie": header})


def _secrets_of(hop: Hop) -> Secrets:
    origin, userinfo, _ = urls.split(hop.fetch.url)
    secrets = hop.fetch.secrets or Secrets(origin)
    if len(password := password_in(unquote(userinfo))) >= SHORTEST:
        return replace(secrets, values=secrets.values | {password})
    return secrets
