import os

from tests.settings import *  # noqa: F403
from tests.settings import DATABASES

INSTALLED_APPS = ["logging_json", "scheduled_actions", "pulling", "workflows", "django_q", "tests.chaos.site"]
INSTALLED_APPS += ["django.contrib.contenttypes"]
MIDDLEWARE = TEMPLATES = []
ROOT_URLCONF = None
if "sqlite" in DATABASES["default"]["ENGINE"]:
    DATABASES["default"]["NAME"] = os.path.join(os.environ["CHAOS_FOLDER"], "disk", "site.sqlite3")
