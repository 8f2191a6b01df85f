"""What an installation holds. `make package` runs these on a wheel, with no extra installed."""

import os

import pytest

pytestmark = pytest.mark.skipif("INSTALLED_PYTHON" not in os.environ, reason="It is for `make package`.")
APPS = ["logging_json", "pulling", "scheduled_actions", "workflows"]


def test_it_holds_the_four_typed_apps_and_nothing_else(site):
    files = site.run("-c", "import importlib.metadata as m; print(*m.files('django-paceline'))").split()
    assert sorted({name.partition("/")[0] for name in files if ".dist-info" not in name}) == APPS
    assert all(f"{app}/py.typed" in files for app in APPS)


@pytest.mark.parametrize(
    ("code", "extra"),
    [
        ("import scheduled_actions.api.urls", "api"),
        (
            "from pulling.clients import CurlClient; from pulling.transport import *; CurlClient(ConnectionOptions())",
            "curl",
        ),
    ],
)
def test_a_missing_extra_names_the_install_command(site, code, extra):
    site.install_paceline()
    with pytest.raises(AssertionError, match=rf"pip install .*\[{extra}\]"):
        site.manage("shell", "--command", code)


@pytest.mark.parametrize(
    "left_out", [["pulling"], ["workflows"], ["pulling", "workflows", "scheduled_actions", "django_q"]]
)
def test_an_app_needs_only_those_below_it(site, left_out):
    site.install_paceline()
    site.append("mysite/settings.py", f"INSTALLED_APPS = [app for app in INSTALLED_APPS if app not in {left_out}]")
    assert "Applying" in site.manage("migrate")
