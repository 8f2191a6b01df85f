"""A site as the manual sets it up, with history, statistics and JSON logs on."""

import os

import dj_database_url

import logging_json
from scheduled_actions.defaults import SQLITE_OPTIONS

SECRET_KEY = "bench"
TIME_ZONE = "UTC"
INSTALLED_APPS = [
    *("django.contrib.auth", "django.contrib.contenttypes", "benchmarks.syncs"),
    *("logging_json", "scheduled_actions", "pulling", "django_q", "django_structlog"),
]
DATABASES = {"default": dj_database_url.config(default=f"sqlite:///{os.environ['BENCH_SCRATCH']}/db.sqlite3")}
if "DATABASE_URL" not in os.environ:
    DATABASES["default"]["OPTIONS"] = SQLITE_OPTIONS
LOGGING = logging_json.config(service="bench")
Q_CLUSTER = {
    "broker_class": "scheduled_actions.broker.Broker",
    "orm": "default",
    "workers": 6,
    "timeout": 60,
    "retry": 90,
}
