import re
import subprocess

import pytest

from pulling.clients.conformance.servers import Server
from scheduled_actions import conf
from tests.docs.conftest import ROOT, examples, on_sqlite_only
from tests.support.cluster import wait_for

pytestmark = on_sqlite_only
# An app, the pages whose examples are its files, and the number of its tests.
APPS = [
    ("rates", ["docs/guides/live-feed.md", "docs/guides/overview.md"], 3),
    ("tracker", ["docs/guides/model.md", "docs/syncs.md"], 4),
    ("hub", ["docs/guides/customers.md"], 2),
    ("news", ["docs/guides/celery.md"], 1),
    ("shop", ["docs/guides/webhook.md"], 2),
    ("crm", ["docs/accounts.md"], 2),
]
MANUAL = sorted(path.relative_to(ROOT) for path in ROOT.glob("docs/**/*.md"))
PAGES = [page for page in MANUAL if not any(str(page) in pages for _, pages, _ in APPS)]
SETTINGS = re.compile(r"^(INSTALLED_APPS|DATABASES|Q_CLUSTER|PACELINE|LOGGING|REST_FRAMEWORK|TASKS)\b", re.MULTILINE)
VISIT = """
from django.contrib.auth.models import User
from django.contrib.staticfiles import finders
from django.test import Client
import re
client = Client(headers={"host": "localhost"})
client.force_login(User.objects.create_superuser("admin"))
pages = client.get("/admin/").text
for link in sorted(set(re.findall(r'href="(/admin/(?:scheduled_actions|pulling|workflows)/[^"]*)"', pages))):
    response = client.get(link, follow=True)
    assert response.status_code == 200, link
    pages += response.text
assert all(map(finders.find, set(re.findall(r'"/static/([^"]+)"', pages))))
print(pages)
"""
LIST_TRIGGERS = """
from scheduled_actions.models import Trigger
from scheduled_actions.testing import start_cluster
start_cluster()
for trigger in Trigger.objects.order_by("instance__name"):
    print(trigger.definition.expression, "|", trigger.instance.name)
"""
# Paceline's own commands, less `--wait`, since no cluster runs.
COMMANDS = re.compile(
    r"^\$ python manage\.py ((?:actions|pulls|syncs|workflows) .*?)(?: --wait)?(?: +#.*)?$", re.MULTILINE
)
RUN_COMMANDS = """
import shlex
from django.core.management import call_command
from django.test import TestCase
from scheduled_actions.testing import start_cluster

class Commands(TestCase):
    def test_they_succeed(self):
        start_cluster()
        for line in {lines!r}:
            call_command(*shlex.split(line))
"""
RUN_A_PAGE = """
import importlib, unittest
from django.test import TestCase

class Page(TestCase):
    def test_{name}(self):
        found = unittest.defaultTestLoader.loadTestsFromModule(importlib.import_module("examples_{name}"))
        result = unittest.TestResult()
        for suite in found:
            for case in suite:
                if case.__module__ == "examples_{name}":
                    case.run(result)
        assert result.wasSuccessful(), result.errors + result.failures
"""


def test_the_readme_leads_to_a_scheduled_pull_seen_in_the_admin(site):
    set_up = examples("README.md")[1:]
    typed = re.findall(r"^(?!#).+", "".join(set_up), re.MULTILINE)
    commands = re.findall(r"^\$ (?:django-admin|python manage\.py) ", (ROOT / "README.md").read_text(), re.MULTILINE)
    assert len(typed) + len(commands) < 25
    with Server({"/matches/7": {"goals": 1}}) as server:
        site.manage("startapp", "scores")
        site.paste(set_up, **{"https://api.example.com": server.origin})
        site.manage("migrate")
        with subprocess.Popen([site.python, "manage.py", "qcluster"], cwd=site.folder, env=site.env) as cluster:
            try:
                wait_for(lambda: server.received)
            finally:
                cluster.terminate()
    assert cluster.returncode == 0
    assert f"{server.origin}/matches/7" in site.manage("shell", "--command", VISIT)


def test_the_readme_opens_with_the_sync_that_its_guide_tests():
    assert examples("README.md")[0] in examples("docs/guides/customers.md")


@pytest.mark.parametrize(("app", "pages", "tests"), APPS, ids=[app for app, _, _ in APPS])
def test_a_guides_app_passes_its_tests(site, app, pages, tests):
    site.install_paceline()
    site.manage("startapp", app)
    site.paste(example for page in pages for example in examples(page))
    if (more_tests := ROOT / f"tests/docs/apps/{app}.py").exists():
        site.append(f"{app}/tests.py", more_tests.read_text())
    if lines := [line for page in pages for line in COMMANDS.findall((ROOT / page).read_text())]:
        site.append(f"{app}/test_commands.py", RUN_COMMANDS.format(lines=lines))
    if "models.Model" in (site.folder / app / "models.py").read_text():
        site.manage("makemigrations", app)
    assert f"Ran {tests} test" in site.manage("test")


def test_a_pasted_crontab_becomes_an_instance_for_each_job(site):
    site.install_paceline()
    site.manage("startapp", "jobs")
    site.append("mysite/settings.py", 'INSTALLED_APPS += ["jobs"]')
    site.append("jobs/actions.py", examples("docs/moving.md")[0])
    site.manage("migrate")
    assert site.manage("shell", "--no-imports", "--command", LIST_TRIGGERS).splitlines() == [
        "@hourly | /usr/local/bin/backup --quick",
        "0 6 * * 1-5 | /usr/local/bin/report",
        "0 9 * * 6,0 | /usr/local/bin/report # weekends",
        "30 2 * * * | cd /srv/site && bin/export > /backups/$(date +%F).csv",
    ]


def test_every_other_pages_examples_run(site, monkeypatch):
    monkeypatch.setenv("MONITORING_TOKEN", "secret")
    settings = site.folder / "mysite/settings.py"
    original = settings.read_text()
    pages = {page.stem: examples(page) for page in PAGES}
    for example in (each for page in pages.values() for each in page if SETTINGS.search(each)):
        exec(f"{original}\n{example}", {"__file__": str(settings)})

    site.install_paceline()
    site.append(settings, "SPORTSDATA_KEY = PARTNER_PATH_KEY = 'secret'")
    code = {name: "\n".join(each for each in page if not SETTINGS.search(each)) for name, page in pages.items()}
    if "INSTALLED_PYTHON" in site.env:  # It has no extras.
        code = {name: text for name, text in code.items() if name not in ("clients", "rest")}
    for name, text in code.items():
        (site.folder / f"examples_{name}.py").write_text(f"urlpatterns = []\n{text}")
        (site.folder / f"test_{name}.py").write_text(RUN_A_PAGE.format(name=name))
    assert f"Ran {len(code)} tests" in site.manage("test")


@pytest.mark.parametrize("page", ["README.md", "CHANGELOG.md", *map(str, MANUAL)])
def test_every_link_leads_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text()):
        target = (ROOT / page).parent / path if path else ROOT / page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_the_manual_lists_exactly_the_settings_that_there_are():
    listed = re.findall(r"^\| `([A-Z_]+)` \|", (ROOT / "docs/settings.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(conf.TYPES)
