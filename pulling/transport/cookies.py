"""The cookies that redirects set. They last for one fetch."""

from email.message import Message
from http.cookiejar import CookieJar, DefaultCookiePolicy
from types import SimpleNamespace
from typing import Any
from urllib.request import Request


class Cookies:
    def __init__(self) -> None:
        # By default, one that names no domain would go to its host's subdomains too.
        self._jar = CookieJar(DefaultCookiePolicy(strict_ns_domain=DefaultCookiePolicy.DomainStrictNonDomain))

    def take(self, url: str, set_cookies: list[str]) -> None:
        headers = Message()
        for value in set_cookies:
            headers["Set-Cookie"] = value
        response: Any = SimpleNamespace(info=lambda: headers)
        self._jar.extract_cookies(response, Request(url))

    def for_url(self, url: str) -> list[str]:
        """Return each `name=value` that a browser would send."""
        self._jar.add_cookie_header(request := Request(url))
        return list(filter(None, request.get_header("Cookie", "").split("; ")))


def joined(header: str, cookies: list[str]) -> str:
    """Add cookies to a `Cookie` header, in place of any that have their names."""
    names = {cookie.partition("=")[0] for cookie in cookies}
    kept = [cookie for cookie in map(str.strip, header.split(";")) if cookie and cookie.partition("=")[0] not in names]
    return "; ".join(kept + cookies)
