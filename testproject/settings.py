"""The demo site's settings. `make demo` fills in the environment."""

import os
import secrets
from pathlib import Path

import logging_json
from testproject.demo import DIRECTORY

BASE_DIR = Path(__file__).parent
SECRET_KEY = os.environ.get("DEMO_SECRET_KEY") or secrets.token_urlsafe()
SCORES_URL = os.environ.get("DEMO_SCORES_URL", "https://scores.invalid")
SCORES_KEY = os.environ.get("DEMO_SCORES_KEY", "unset")
SHOPS_URL = os.environ.get("DEMO_SHOPS_URL", "https://shops.invalid")

INSTALLED_APPS = [
    "testproject.scores",
    "testproject.customers",
    "testproject.payments",
    "testproject.demo",
    "logging_json",
    "scheduled_actions",
    "pulling",
    "workflows",
    "django_q",
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "logging_json.middleware.RequestMiddleware",
]
LOGGING = logging_json.config(service="scores")

DIRECTORY.mkdir(mode=0o700, parents=True, exist_ok=True)
DATABASES = {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": DIRECTORY / "db.sqlite3"}}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

ALLOWED_HOSTS = ["127.0.0.1", "localhost"]
ROOT_URLCONF = "testproject.urls"
STATIC_URL = "static/"
STATICFILES_DIRS = [BASE_DIR / "static"]
TIME_ZONE = "UTC"
EMAIL_BACKEND = "django.core.mail.backends.filebased.EmailBackend"
EMAIL_FILE_PATH = DIRECTORY / "mail"
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [BASE_DIR / "templates"],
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
