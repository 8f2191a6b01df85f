import os
import urllib.request

import pytest
import requests.utils

from pulling.clients.environment import proxy_for


@pytest.mark.parametrize(
    ("variables", "proxy"),
    [
        ({}, None),
        ({"no_proxy": "b.test"}, None),
        ({"https_proxy": "proxy.test:1"}, None),
        ({"http_proxy": "proxy.test:1"}, "http://proxy.test:1"),
        ({"http_proxy": "proxy.test:1", "no_proxy": "a.test"}, None),
    ],
)
def test_the_system_is_never_asked_for_its_proxies(variables, proxy, monkeypatch):
    """On macOS, `urllib` asks it when the environment names none, which is not safe after a fork."""

    def only_with_variables(function):
        def as_on_macos(*arguments):
            assert urllib.request.getproxies_environment(), "the system's settings were read"
            return function(*arguments)

        return as_on_macos

    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    for name in ("getproxies", "proxy_bypass"):
        monkeypatch.setattr(requests.utils, name, only_with_variables(getattr(requests.utils, name)))
    assert proxy_for("http://a.test") == proxy
