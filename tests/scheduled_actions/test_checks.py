import pytest
from django.test import override_settings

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
        ("Q_CLUSTER", {"orm": "default"}, "broker"),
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


def test_sqlite_needs_wal_and_immediate_transactions(settings, monkeypatch):
    databases = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "site.db"}}
    monkeypatch.setattr("scheduled_actions.checks.settings", settings)
    monkeypatch.setitem(settings.DATABASES, "default", databases["default"])
    (error,) = check_all()
    exec(error.hint, {"DATABASES": databases})
    assert check_all() == []


def test_our_app_must_come_before_django_q(settings):
    apps = [app for app in settings.INSTALLED_APPS if app != "django_q"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("scheduled_actions.apps.ScheduledActionsConfig.ready", lambda self: None)
        with override_settings(
            INSTALLED_APPS=["django_q", *(a for a in apps if a in ("logging_json", "scheduled_actions"))]
        ):
            (error,) = check_all()
    assert error.hint == 'INSTALLED_APPS += ["logging_json", "scheduled_actions", "django_q"]'


def test_a_second_database_is_refused_with_the_guarantee_that_would_break(settings):
    settings.DATABASE_ROUTERS = [Elsewhere()]
    (error,) = check_all()
    assert "commit once" in error.msg
