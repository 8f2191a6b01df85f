import pytest

from pulling import Provider
from pulling.checks import check_code
from pulling.provider import providers


def test_the_system_check_finds_options_that_would_be_ignored(monkeypatch):
    assert check_code() == []
    monkeypatch.setattr(providers, "choices", {"": type("Slip", (Provider,), {"rate_limit": "1/s"})})
    assert [message.hint for message in check_code()] == ["Did you mean rate?"]


@pytest.mark.parametrize(
    ("body", "found"),
    [
        ({"auth": "token"}, ["pulling.E001"]),
        ({"auth": lambda self: "token"}, ["pulling.E001"]),
        ({"auth": ("id", "secret"), "credentials": lambda self: None}, ["pulling.W001"]),
        ({"auth": property(lambda self: None)}, []),
        ({"auth": lambda self, request: request}, []),
        ({"auth": staticmethod(lambda request: request)}, []),
    ],
)
def test_the_system_check_names_an_auth_that_was_meant_for_something_else(monkeypatch, body, found):
    monkeypatch.setattr(providers, "choices", {"": type("Own", (Provider,), body)})
    assert [message.id for message in check_code()] == found


@pytest.mark.parametrize(
    ("body", "named"),
    [
        *(({"reserve": share}, ["Own.reserve"]) for share in (1, 20, -0.1, True, "20%", None, lambda self: 0)),
        *(({"observe": hook}, ["Own.observe"]) for hook in (True, lambda self: None, lambda self, a, b: None)),
        ({"reserve": 0.2, "observe": lambda self, response, more=None: None}, []),
    ],
)
def test_the_system_check_names_a_reserve_or_an_observe_that_cannot_be_used(monkeypatch, body, named):
    monkeypatch.setattr(providers, "choices", {"": type("Own", (Provider,), body)})
    assert [(each.id, each.msg.split()[0]) for each in check_code()] == [("pulling.E002", name) for name in named]
