"""Fills in the settings of Django and django-q2 that Paceline needs and the site has left out. No value is replaced."""

import re
from importlib.util import find_spec
from typing import Any

from django.conf import settings
from django.db import DEFAULT_DB_ALIAS

BROKER = "scheduled_actions.broker.Broker"
CLUSTER = {"broker_class": BROKER, "orm": DEFAULT_DB_ALIAS, "workers": 6}
# For the site's own django-q2 tasks. `retry` must exceed `timeout`, so a site that sets either gets neither.
TASK_TIMES = {"timeout": 60, "retry": 90}
BROKER_KEYS = ("broker_class", "orm", "redis", "django_redis", "iron_mq", "sqs", "mongo")
SQLITE_OPTIONS = {"transaction_mode": "IMMEDIATE", "timeout": 20, "init_command": "PRAGMA journal_mode=WAL;"}


def fill_cluster() -> dict[str, Any]:
    """Give Paceline's broker to a site that can have no other, and return the keys that `Q_CLUSTER` gained."""
    given = getattr(settings, "Q_CLUSTER", {})
    # With no broker named, django-q2 queues on a local Redis, which a site that has the client may rely on.
    if names_a_broker(given) or "ALT_CLUSTERS" in given or find_spec("redis"):
        return {}
    added = lacking_in_cluster(given)
    settings.Q_CLUSTER = given | added
    return added


def names_a_broker(cluster: dict[str, Any]) -> bool:
    return any(key in cluster for key in BROKER_KEYS)


def lacking_in_cluster(cluster: dict[str, Any]) -> dict[str, Any]:
    wanted = CLUSTER | (TASK_TIMES if cluster.keys().isdisjoint(TASK_TIMES) else {})
    return {key: value for key, value in wanted.items() if key not in cluster}


def fill_sqlite() -> None:
    if database := sqlite_file():
        database["OPTIONS"] = SQLITE_OPTIONS | database.get("OPTIONS", {})


def sqlite_file() -> dict[str, Any] | None:
    """Return the default database's settings, if it is SQLite in a file."""
    database: dict[str, Any] = settings.DATABASES.get(DEFAULT_DB_ALIAS, {})
    in_memory = re.search(":memory:|mode=memory", str(database.get("NAME")))
    return database if "sqlite" in database.get("ENGINE", "") and not in_memory else None
