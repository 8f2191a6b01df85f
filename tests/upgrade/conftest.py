import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from uuid import uuid4

import pytest
from django.db import ConnectionHandler, connection

from tests.upgrade.deployment import RELEASE, ROOT, Deployment


@pytest.fixture(scope="session")
def released(tmp_path_factory):
    """A folder with the files of the released commit."""
    git = ["git", "-C", ROOT]
    if not shutil.which("git") or subprocess.run([*git, "cat-file", "-e", RELEASE], capture_output=True).returncode:
        pytest.skip(f"It needs git and the released commit, {RELEASE[:7]}. In a shallow clone: git fetch --unshallow")
    folder = tmp_path_factory.mktemp("released")
    archive = subprocess.run([*git, "archive", RELEASE], stdout=subprocess.PIPE, check=True).stdout
    subprocess.run(["tar", "-x", "-f", "-", "-C", folder], input=archive, check=True)
    return folder


@contextmanager
def connect(settings):
    database = ConnectionHandler({"default": settings})["default"]
    try:
        yield database
    finally:
        database.close()


@pytest.fixture
def empty_database(django_db_blocker, tmp_path):
    """A connection to a new database on the suite's server. The suite's own already has the present tables."""
    with django_db_blocker.unblock(), ExitStack() as stack:
        if connection.vendor == "sqlite":
            name = str(tmp_path / "shop.sqlite3")
        else:
            name = f"paceline_upgrade_{uuid4().hex}"
            server = stack.enter_context(connect(connection.settings_dict.copy()))
            cursor = stack.enter_context(server.cursor())
            cursor.execute(f"CREATE DATABASE {name}")
            stack.callback(cursor.execute, f"DROP DATABASE {name}" + " (FORCE)" * (connection.vendor == "postgresql"))
        yield stack.enter_context(connect(connection.settings_dict | {"NAME": name}))


@pytest.fixture
def shop(released, empty_database, server, tmp_path):
    with Deployment(tmp_path, released, empty_database, server.origin) as deployment:
        yield deployment
