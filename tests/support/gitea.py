"""A throwaway Gitea with one user, alice: `with Gitea() as gitea: gitea.call("GET", "/user")`."""

import os
import re
import shutil
from pathlib import Path

import requests

from tests.support.servers import PATIENCE, MissingProgram, Server

SETTINGS = """
WORK_PATH = {directory}
[server]
HTTP_ADDR = {host}
HTTP_PORT = {port}
ROOT_URL = http://{host}:{port}/
DISABLE_SSH = true
OFFLINE_MODE = true
GRACEFUL_HAMMER_TIME = 0
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
[security]
INSTALL_LOCK = true
DISABLE_QUERY_AUTH_TOKEN = false
[oauth2]
ENABLED = false
[indexer]
ISSUE_INDEXER_TYPE = db
[picture]
DISABLE_GRAVATAR = true
[cron.update_checker]
ENABLED = false
"""


class Gitea(Server):
    def __init__(self):
        super().__init__()
        self.api = f"http://{self.host}:{self.port}/api/v1"
        self.path = os.pathsep.join([str(Path(__file__).parents[2] / ".venv-gitea/bin"), *os.get_exec_path()])
        if not shutil.which("gitea", path=self.path):
            raise MissingProgram("Gitea is not installed: put it on the PATH, or run `make gitea`")

    def gitea(self, arguments):
        return ["env", f"HOME={self.directory}", f"PATH={self.path}", "gitea", "-c", self.settings, *arguments.split()]

    def prepare(self):
        self.settings = self.directory / "app.ini"
        self.write("app.ini", SETTINGS.format_map(vars(self) | {"host": self.host}))
        os.chown(self.settings, self.directory.stat().st_uid, -1)  # It adds its own secrets.
        self.run(*self.gitea("migrate"))
        alice = "--username alice --email alice@example.com --random-password --must-change-password=false"
        self.run(*self.gitea(f"admin user create {alice} --access-token --access-token-scopes all"))
        [self.token] = re.findall(r"\b[0-9a-f]{40}\b", (self.directory / "log").read_text())

    def command(self):
        return self.gitea("web")

    def call(self, method, path, **body):
        headers = {"Authorization": f"token {self.token}"}
        response = requests.request(method, self.api + path, json=body or None, headers=headers, timeout=PATIENCE)
        response.raise_for_status()
        return response.json() if response.content else None
