"""A new `startproject` site, on the checkout or, with `INSTALLED_PYTHON`, on an environment that has Paceline."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from django.db import connection

ROOT = Path(__file__).parents[2]
on_sqlite_only = pytest.mark.skipif(connection.vendor != "sqlite", reason="It does not use the tests' database.")


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE)


class Site:
    def __init__(self, folder):
        self.folder = folder
        self.python = os.environ.get("INSTALLED_PYTHON", sys.executable)
        self.env = {name: value for name, value in os.environ.items() if name != "DJANGO_SETTINGS_MODULE"}
        self.env["PYTHONPATH"] = "" if "INSTALLED_PYTHON" in os.environ else str(ROOT)
        self.run("-m", "django", "startproject", "mysite", ".")

    def run(self, *arguments):
        done = subprocess.run([self.python, *arguments], cwd=self.folder, env=self.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout + done.stderr

    def manage(self, *arguments):
        return self.run("manage.py", *arguments)

    def append(self, path, text):
        with (self.folder / path).open("a") as file:
            file.write(f"\n{text}")

    def install_paceline(self):
        self.append("mysite/settings.py", "\n".join(examples("docs/settings.md")))

    def follow(self, page, app, **replacements):
        self.manage("startapp", app)
        self.paste(examples(page), **replacements)

    def paste(self, blocks, **replacements):
        """Add each example to the file that its first line names."""
        for example in blocks:
            for old, new in replacements.items():
                example = example.replace(old, new)
            self.append(example.splitlines()[0].removeprefix("# "), example)


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)
