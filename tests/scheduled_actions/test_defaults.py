import pytest

from scheduled_actions import defaults
from scheduled_actions.checks import check_all

OURS = {"broker_class": "scheduled_actions.broker.Broker", "orm": "default"}


@pytest.fixture(autouse=True)
def installed(monkeypatch):
    packages = set()
    monkeypatch.setattr(defaults, "find_spec", packages.__contains__)
    return packages


def test_a_site_with_no_cluster_setting_gets_one_that_passes_the_checks(settings):
    del settings.Q_CLUSTER
    defaults.fill_cluster()
    assert OURS | {"workers": 6, "timeout": 60, "retry": 90} == settings.Q_CLUSTER
    assert check_all() == []


def test_what_the_site_has_set_stays_and_its_timeout_gets_no_shorter_retry(settings):
    settings.Q_CLUSTER = {"workers": 9, "timeout": 600}
    assert defaults.fill_cluster() == OURS
    assert OURS | {"workers": 9, "timeout": 600} == settings.Q_CLUSTER


@pytest.mark.parametrize("given", [OURS, {"orm": "default"}, {"redis": {}}, {"sqs": {}}, {"ALT_CLUSTERS": {"a": OURS}}])
def test_a_site_that_has_chosen_a_broker_gets_nothing(settings, given):
    settings.Q_CLUSTER = dict(given)
    assert (defaults.fill_cluster(), settings.Q_CLUSTER) == ({}, given)


def test_a_site_that_may_be_on_a_local_redis_gets_nothing(settings, installed):
    installed.add("redis")
    settings.Q_CLUSTER = {}
    assert (defaults.fill_cluster(), settings.Q_CLUSTER) == ({}, {})


@pytest.mark.parametrize(
    ("engine", "name", "expected"),
    [
        ("sqlite3", "site.db", defaults.SQLITE_OPTIONS | {"timeout": 3}),
        ("sqlite3", ":memory:", {"timeout": 3}),
        ("postgresql", "site", {"timeout": 3}),
    ],
)
def test_only_sqlite_in_a_file_gains_options_and_it_keeps_its_own(settings, monkeypatch, engine, name, expected):
    shared = {"timeout": 3}
    database = {"ENGINE": f"django.db.backends.{engine}", "NAME": name, "OPTIONS": shared}
    monkeypatch.setitem(settings.DATABASES, "default", database)
    defaults.fill_sqlite()
    assert (database["OPTIONS"], shared) == (expected, {"timeout": 3})
