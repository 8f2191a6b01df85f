import pytest

from scheduled_actions.checks import check_all


class Elsewhere:
    def db_for_write(self, model, **hints):
        return "other" if model._meta.app_label == "pulling" else None


def paste(settings, names, hint):
    """Run a hint as a line of settings.py."""
    scope = {name: getattr(settings, name) for name in names}
    exec(hint, scope)
    for name in names:
        setattr(settings, name, scope[name])


def test_the_tests_own_settings_pass():
    assert check_all() == []


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("Q_CLUSTER", {"orm": "default", "workers": 6}, "broker"),
        ("Q_CLUSTER", {}, "local Redis"),
        ("Q_CLUSTER", {"workers": 8}, "local Redis"),
        ("Q_CLUSTER", {"redis": {"port": 1}}, "broker"),
        ("Q_CLUSTER", {"orm": "other", "ALT_CLUSTERS": {"slow": {}}}, "broker"),
        ("Q_CLUSTER", {"broker_class": "scheduled_actions.broker.Broker", "workers": 6}, "default database"),
        ("Q_CLUSTER", {"broker_class": "scheduled_actions.broker.Broker", "orm": "default", "workers": 2}, "too few"),
        ("PACELINE", {"LEESE": 10, "STOP_GRACE": 2}, 'Did you mean "LEASE"'),
        ("PACELINE", {"LEASE": "soon"}, "LEASE"),
        ("PACELINE", {"QUEUES": "heavy"}, "list of queue names"),
        ("USE_TZ", False, "fire twice"),
    ],
)
def test_a_wrong_setting_is_reported_and_pasting_the_hint_mends_it(settings, name, value, words):
    setattr(settings, name, value)
    (error,) = check_all()
    assert words in error.msg
    paste(settings, [name], error.hint)
    assert check_all() == []


def test_our_broker_may_be_an_alternative_cluster(settings):
    settings.Q_CLUSTER = {"redis": {}, "ALT_CLUSTERS": {"paceline": settings.Q_CLUSTER}}
    assert check_all() == []


def test_the_hint_leaves_a_sites_own_tasks_on_their_broker(settings):
    settings.Q_CLUSTER = {"redis": {"port": 1}, "ALT_CLUSTERS": {"slow": {"timeout": 9}}}
    paste(settings, ["Q_CLUSTER"], check_all()[0].hint)
    assert settings.Q_CLUSTER["ALT_CLUSTERS"].pop("paceline")
    assert settings.Q_CLUSTER == {"redis": {"port": 1}, "ALT_CLUSTERS": {"slow": {"timeout": 9}}}


def test_sqlite_needs_wal_and_immediate_transactions_and_the_hint_keeps_other_options(settings, monkeypatch):
    options = {"transaction_mode": "DEFERRED", "timeout": 3, "init_command": "PRAGMA encoding='UTF-8';"}
    database = {"ENGINE": "django.db.backends.sqlite3", "NAME": "site.db", "OPTIONS": options}
    monkeypatch.setitem(settings.DATABASES, "default", database)
    (error,) = check_all()
    exec(error.hint, {"DATABASES": settings.DATABASES})
    assert check_all() == []
    assert (options["timeout"], options["init_command"]) == (3, "PRAGMA encoding='UTF-8'; PRAGMA journal_mode=WAL;")


def test_a_missing_app_is_named(monkeypatch):
    monkeypatch.setattr("scheduled_actions.checks.apps.is_installed", lambda name: name != "logging_json")
    (error,) = check_all()
    assert error.hint == 'INSTALLED_APPS += ["logging_json"]'


def test_a_second_database_is_refused_with_the_guarantee_that_would_break(settings):
    settings.DATABASE_ROUTERS = [Elsewhere()]
    (error,) = check_all()
    assert "commit once" in error.msg
