from pulling import Provider
from pulling.checks import check_code
from pulling.provider import providers


def test_the_system_check_finds_options_that_would_be_ignored(monkeypatch):
    assert check_code() == []
    monkeypatch.setattr(providers, "choices", {"": type("Slip", (Provider,), {"rate_limit": "1/s"})})
    assert [message.hint for message in check_code()] == ["Did you mean rate?"]
