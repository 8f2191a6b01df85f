"""Runs the examples of the release's README and manual on the present code, through the release's own tests of them."""

import os
import subprocess
import sys

import pytest

from tests.docs.conftest import on_sqlite_only
from tests.support.cluster import ROOT

# Those tests run on the released code, whose private names they use. Only the sites that they make get the present.
PLUGIN = f"""
import pytest

@pytest.fixture(autouse=True)
def on_the_present_code(site):
    site.env["PYTHONPATH"] = {str(ROOT)!r}
    assert site.run("-c", "import logging_json; print(logging_json.__file__)").startswith({f"{ROOT}/"!r})
"""


@on_sqlite_only
@pytest.mark.parametrize(
    "test",
    [
        "test_the_readme_leads_to_a_scheduled_pull_seen_in_the_admin",
        "test_the_tutorials_own_test_passes",
        "test_a_pasted_crontab_becomes_an_instance_for_each_job",
        "test_every_other_pages_examples_run",
    ],
)
def test_the_releases_examples_work(released, test, tmp_path):
    (released / "conftest.py").write_text(PLUGIN)
    env = {name: value for name, value in os.environ.items() if not name.startswith(("PYTEST_", "INSTALLED_PYTHON"))}
    env |= {"PYTHONPATH": str(released), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    options = ["-p", "pytest_django.plugin", f"--basetemp={tmp_path}/sites"]
    command = [sys.executable, "-m", "pytest", *options, f"tests/docs/test_examples.py::{test}"]
    done = subprocess.run(command, cwd=released, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "1 passed" in done.stdout
