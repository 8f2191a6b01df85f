"""The hot paths' query counts, so that a slowdown fails without a timer."""

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

import workflows
from scheduled_actions.engine.execution import lanes
from scheduled_actions.testing import drain
from tests.site.workflows import Listener
from tests.workflows.helpers import started

pytestmark = pytest.mark.django_db


def count(work):
    with CaptureQueriesContext(connection) as queries:
        work()
    return sum("SAVEPOINT" not in each["sql"] for each in queries)


def test_sending_and_starting_take_few_statements():
    started(Listener())

    assert count(lambda: workflows.trigger("ping", id="a", expires=5)) == 1
    assert count(lambda: workflows.inform("ping")) == 2
    assert count(lambda: workflows.start(Listener(), id="a")) == (1 if connection.vendor == "postgresql" else 3)


def test_a_cycle_takes_few_statements(monkeypatch):
    monkeypatch.setattr(lanes, "LOOKAHEAD", 1000)  # Or else a busy machine would make the batches smaller.

    def cycles():
        for number in range(100):
            workflows.start(Listener(key=str(number)))
        drain()
        for number in range(100):
            workflows.trigger("ping", key=number)
        drain()

    # On PostgreSQL: the start, the event, the site's own write, one for each step, and a share of the batches.
    assert count(cycles) / 100 < (6 if connection.vendor == "postgresql" else 20)
