import pytest

from scheduled_actions.engine.code_paths import name_in


@pytest.mark.parametrize(
    ("code", "name"),
    [
        ("shop.feeds.Orders", "shop.feeds.Orders"),
        ("shop.actions.nightly|function:shop.rules.when", "shop.actions.nightly"),
        ("task:shop.tasks.send", "shop.tasks.send"),
        ("function:shop.steps.charge", "shop.steps.charge"),
        ("feed:shop.feeds.Orders|shop.polls.is_ready|accounts", "shop.feeds.Orders"),
        ("send-action-mail", "send-action-mail"),
        ("shell:default/curl https://x/ping", "default/curl https://x/ping"),
        ("command:default/report --at 06:00|shop.Listener", "default/report --at 06:00"),
    ],
)
def test_a_jobs_name_is_its_first_path_without_the_prefix(code, name):
    assert name_in(code) == name
