import json
import os
import subprocess
import sys

import pytest
from django.conf import settings

from tests.support.cluster import ROOT

SCRIPT = """
import sys
sys.modules.update(dict.fromkeys(["rest_framework", "drf_spectacular", "prometheus_client", sys.argv[1]]))

import django
django.setup()

from django.contrib import admin
from django.contrib.auth.models import User
from django.core.management import call_command
from django.test import Client
from django.urls import include, path

urlpatterns = [path("admin/", admin.site.urls), path("", include("scheduled_actions.monitoring.urls"))]
call_command("migrate", verbosity=0)
call_command("paceline", "check")
client = Client()
client.force_login(User.objects.create_superuser("operator"))
for page in ("/admin/scheduled_actions/cluster/", "/health", "/metrics"):
    response = client.get(page)
    print(page, response.status_code, response.text[:200] if page == "/metrics" else "")
try:
    include("scheduled_actions.api.urls")
except Exception as error:
    print(error)
"""


@pytest.mark.parametrize("absent", ["pulling", "workflows"])
def test_each_app_works_without_the_other_and_a_missing_extra_names_its_install_command(absent):
    overrides = {
        "INSTALLED_APPS": [app for app in settings.INSTALLED_APPS if app not in (absent, "tests.site")],
        "DATABASES": {"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}},
        "ROOT_URLCONF": "__main__",
        "ALLOWED_HOSTS": ["testserver"],
    }
    env = os.environ | {"TEST_CLUSTER_SETTINGS": json.dumps(overrides), "DJANGO_SETTINGS_MODULE": "tests.settings"}

    run = subprocess.run([sys.executable, "-c", SCRIPT, absent], cwd=ROOT, env=env, capture_output=True, text=True)

    for words in ("cluster/ 200", "/health 503", "/metrics 501", "django-paceline[metrics]", "django-paceline[api]"):
        assert words in run.stdout, run.stderr
