"""Fills the tables that grow with a site, by copying one row of each within the database."""

from django.db import connection

import workflows
from pulling import Poll
from pulling.models import PollState, Pull, ScheduledPull
from pulling.testing import respond
from scheduled_actions import IntervalTrigger
from scheduled_actions.models import ActionInstance, Execution, Job, Trigger
from scheduled_actions.testing import drain
from tests.site.actions import quiet
from tests.site.feeds import Light
from tests.site.workflows import Listener
from workflows.models import EventId, QueuedEvent, TimelineEntry, Wait, WorkUnit

MONTH = 30 * 86_400
MONTHLY = IntervalTrigger(MONTH, start_at="2099-01-01T00:00:00Z")
SPACING = 10_000  # Each filling numbers its copies from `rows` times this, clear of the ids before it.
NUMBERS = {
    "postgresql": "SELECT generate_series({first}, {last}) AS n",
    "mysql": "SELECT seq AS n FROM seq_{first}_to_{last}",
    "sqlite": "WITH RECURSIVE t(n) AS (SELECT {first} UNION ALL SELECT n + 1 FROM t WHERE n < {last}) SELECT n FROM t",
}
NUMBERED = {  # The columns that take each copy's number.
    ActionInstance: ["name"],
    Trigger: ["instance_id"],
    Execution: [],
    Job: ["key"],
    Pull: ["job_id"],
    ScheduledPull: ["key"],
    PollState: ["key"],
    WorkUnit: ["key", "subject_id"],
    Wait: ["unit_id", "channel"],
    TimelineEntry: ["unit_id"],
    QueuedEvent: ["key", "event_id", "channel", "number"],
    EventId: ["value"],
}


def echo(result):
    return result


def seed():
    """Store the originals: ended executions, pulls and polls; paused units; and schedules and pulls due much later."""
    veteran = ActionInstance.objects.register(name="veteran", action=quiet, trigger=MONTHLY)
    veteran.execute()
    Light.pull("/later", delay=MONTH)
    Light.pull("/a")
    Light.schedule("seed", "/a", trigger=MONTHLY)
    Poll(echo, result=True).until_true(echo).static_delay(60).execute()
    workflows.start(Listener(key="seed"), subject=veteran)
    workflows.trigger("nobody", key="seed", id="seed")
    with respond({"/a": "ok"}):
        drain()


def fill(rows):
    for model in NUMBERED:
        copy_first_row(model, rows)


def copy_first_row(model, rows):
    """Add this many copies. Their ids are the same in every table, so that they can refer to each other."""
    table, quote = model._meta.db_table, connection.ops.quote_name
    numbers = NUMBERS[connection.vendor].format(first=rows * SPACING, last=rows * SPACING + rows - 1)
    columns = [field.column for field in model._meta.concrete_fields]
    values = ", ".join("n" if column in ("id", *NUMBERED[model]) else quote(column) for column in columns)
    source = f"(SELECT * FROM {table} ORDER BY id LIMIT 1) original, ({numbers}) numbers"
    with connection.cursor() as cursor:
        cursor.execute(f"INSERT INTO {table} ({', '.join(map(quote, columns))}) SELECT {values} FROM {source}")
        if connection.vendor == "postgresql":
            cursor.execute(f"SELECT setval(pg_get_serial_sequence('{table}', 'id'), max(id)) FROM {table}")
            cursor.execute(f"VACUUM ANALYZE {table}")
        elif connection.vendor == "mysql":
            cursor.execute(f"ANALYZE TABLE {table}")  # SQLite gathers no statistics by itself, so it gets none.
