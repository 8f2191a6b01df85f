"""The settings of the test run, and of every cluster that a test starts. `DATABASE_URL` names the server."""

import json
import os
import tempfile
from pathlib import Path

import dj_database_url

import logging_json
from scheduled_actions.defaults import SQLITE_OPTIONS

SECRET_KEY = "tests"
USE_TZ = True
TIME_ZONE = "UTC"
ROOT_URLCONF = "tests.site.urls"
STATIC_URL = "/static/"
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
SILENCED_SYSTEM_CHECKS = ["models.W037"]  # From Django 6.1, every command on MySQL gives it for django-q2's index.
INSTALLED_APPS = [
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "logging_json",
    "scheduled_actions",
    "pulling",
    "workflows",
    "django_q",
    "django_structlog",
    "tests.site",
]
MIDDLEWARE = [
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "logging_json.middleware.RequestMiddleware",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]
Q_CLUSTER = {
    "broker_class": "scheduled_actions.broker.Broker",
    "orm": "default",
    "workers": 6,
    "timeout": 60,
    "retry": 90,
}

TASKS = {"default": {"BACKEND": "scheduled_actions.tasks.Backend", "QUEUES": []}}

_test_name = f"paceline_test_{os.getpid()}"
if url := os.environ.get("DATABASE_URL"):
    DATABASES = {"default": dj_database_url.parse(url) | {"TEST": {"NAME": _test_name}}}
else:
    # A file, so that clusters can share it.
    _file = str(Path(tempfile.gettempdir()) / f"{_test_name}.sqlite3")
    _options = SQLITE_OPTIONS | {"init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=OFF;"}
    DATABASES = {
        "default": {"ENGINE": "django.db.backends.sqlite3", "NAME": _file, "OPTIONS": _options, "TEST": {"NAME": _file}}
    }

if overrides := os.environ.get("TEST_CLUSTER_SETTINGS"):
    LOGGING = logging_json.config(service="tests")
    globals().update(json.loads(overrides))
