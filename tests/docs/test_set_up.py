from tests.docs.conftest import on_sqlite_only

pytestmark = on_sqlite_only
IN_FORCE = """
from django.core.management import call_command, get_commands
from django.db import connection
from django_q.brokers import get_broker
from django_q.conf import Conf
call_command("check")
journal = connection.cursor().execute("PRAGMA journal_mode").fetchone()[0]
print(get_commands()["qcluster"], type(get_broker()).__module__, Conf.WORKERS, journal, connection.transaction_mode)
"""


def test_the_apps_are_enough_even_with_django_q_first(site):
    site.append("mysite/settings.py", 'INSTALLED_APPS += ["django_q", "workflows", "pulling", "scheduled_actions"]')
    site.append("mysite/settings.py", 'INSTALLED_APPS += ["logging_json"]')
    output = site.manage("shell", "--no-imports", "--command", IN_FORCE)
    assert "scheduled_actions scheduled_actions.broker 6 wal IMMEDIATE" in output
