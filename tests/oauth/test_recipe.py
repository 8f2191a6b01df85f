"""The recipe of docs/accounts.md, as it is printed, on two clusters and against a real OAuth server."""

import json
import os
import signal
import subprocess
import sys
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.docs.conftest import Site
from tests.oauth.server import PER_LIST
from tests.support.cluster import PATIENCE, wait_for
from tests.upgrade.conftest import empty_database  # noqa: F401

CUSTOMERS, UNLUCKY = ["ann", "bob", "cyd"], ["hangs-before", "hangs-after"]
LISTS = 5  # Paged through side by side, so that several workers need an account's token at once.
SETTINGS = """
import os, requests.utils
requests.utils.default_user_agent = lambda: str(os.getpid())  # Tells the test which worker is refreshing.
DATABASES = {{"default": {database!r}}}
PACELINE = {{"POLL_INTERVAL": 0.03, "LEASE": {lease}}}
Q_CLUSTER = {{"workers": 4}}
"""
CONNECT = """
from crm.connecting import Contacts, connect
for customer, token in {tokens!r}.items():
    connect(customer, token)
    Contacts.pull_many([f"/contacts/?list={{number}}" for number in range(1, {lists})], account=customer)
"""


@contextmanager
def running(*command, log, **options):
    with log.open("a") as errors:
        process = subprocess.Popen(command, stderr=errors, start_new_session=True, **options)
    with process:
        try:
            yield process
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            print(f"--- {log.name}\n{log.read_text()[-5000:]}")


class Deployment:
    def __init__(self, folder, database, origin, tokens):
        self.folder, self.database, self.tokens, self.site = folder, database, tokens, Site(folder)
        self.site.install_paceline()
        self.site.follow("docs/accounts.md", "crm", **{"https://crm.example.com": origin})
        # No wait of the test's is as long as this lease, so none can have been for it.
        self.site.append("mysite/settings.py", SETTINGS.format(database=database.settings_dict, lease=2 * PATIENCE))
        self.site.manage("makemigrations", "crm")
        self.site.manage("migrate")

    def cluster(self):
        log = self.folder / "clusters.log"
        return running(self.site.python, "manage.py", "qcluster", log=log, cwd=self.folder, env=self.site.env)

    def connect(self, customers, lists):
        tokens = {name: self.tokens[name] for name in customers}
        self.site.manage("shell", "--command", CONNECT.format(tokens=tokens, lists=lists))

    def select(self, query):
        with self.database.cursor() as cursor:
            cursor.execute(f"SELECT {query}")
            return list(cursor.fetchall())

    def contacts(self):
        return dict(self.select("customer, COUNT(*) FROM crm_contact GROUP BY customer"))

    def refreshes(self, *users):
        lines = (self.folder / "refreshes.jsonl").read_text().rpartition("\n")[0].splitlines()
        return [each for each in map(json.loads, lines) if each["user"] in users]

    def dump(self):
        return repr([self.select(f"* FROM {table}") for table in self.database.introspection.table_names()])


def test_two_clusters_share_rotating_tokens_and_outlive_a_worker_that_was_refreshing(empty_database, tmp_path):  # noqa: F811
    command = sys.executable, Path(__file__).with_name("server.py"), tmp_path, *CUSTOMERS, *UNLUCKY
    with running(*command, log=tmp_path / "server.log", stdout=subprocess.PIPE) as server:
        site = Deployment(tmp_path, empty_database, *json.loads(server.stdout.readline()))
        with site.cluster(), site.cluster():
            wait_for(lambda: len(site.select("id FROM scheduled_actions_cluster")) == 2)
            every_record_is_fetched_and_no_refresh_token_is_spent_twice(site)
            a_death_during_a_refresh_loses_only_a_token_that_was_not_saved(site)

    assert site.select("id FROM pulling_pull WHERE status <> 'succeeded'") == []
    assert len(site.select("id FROM pulling_accountstate WHERE credentials <> ''")) >= len(CUSTOMERS)
    stored = site.dump() + (tmp_path / "clusters.log").read_text()
    access_tokens = [each["access_token"] for each in site.refreshes(*CUSTOMERS, *UNLUCKY) if "access_token" in each]
    assert [token for token in access_tokens if token in stored] == []


def every_record_is_fetched_and_no_refresh_token_is_spent_twice(site):
    site.connect(CUSTOMERS, LISTS)
    wait_for(lambda: site.contacts() == dict.fromkeys(CUSTOMERS, LISTS * PER_LIST))

    contacts = site.select("customer, number, name FROM crm_contact")
    assert [name for customer, number, name in contacts if name != f"{customer} {number}"] == []
    refreshes = site.refreshes(*CUSTOMERS)
    assert [each for each in refreshes if "access_token" not in each] == []
    assert len({each["spent"] for each in refreshes}) == len(refreshes)
    assert min(Counter(each["user"] for each in refreshes).values()) >= 2  # The limit makes the work outlast a token.


def a_death_during_a_refresh_loses_only_a_token_that_was_not_saved(site):
    site.connect(UNLUCKY, 1)
    wait_for(lambda: len(site.refreshes(*UNLUCKY)) >= 2)
    for pid in {int(each["agent"]) for each in site.refreshes(*UNLUCKY)}:
        os.kill(pid, signal.SIGKILL)

    wait_for(lambda: site.contacts().get("hangs-before") == PER_LIST)
    wait_for(lambda: site.select("id FROM pulling_accountstate WHERE NOT enabled"))
    [revoked] = json.loads(site.site.manage("pulls", "accounts", "--status", "revoked", "--json"))
    assert (revoked["account"], revoked["waiting"]) == ("hangs-after", 1)
    assert "invalid_grant" in revoked["reason"]
    assert [each.get("error") for each in site.refreshes("hangs-after")] == [None, "invalid_grant"]
