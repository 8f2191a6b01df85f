"""A real cluster, on a server whose clock is set back or forward."""

import pytest
from django.db import connection

from pulling.models import Pull
from scheduled_actions import IntervalTrigger
from scheduled_actions.engine import clock
from scheduled_actions.models import ActionInstance, Execution
from tests.site.actions import quiet
from tests.site.feeds import Metered
from tests.support.cluster import wait_for
from tests.support.vendors import on_postgresql

pytestmark = on_postgresql


@pytest.fixture
def set_clock(switch_database, monkeypatch):
    """Hide the server's `clock_timestamp` behind one that is off by so many seconds."""

    def set_clock(seconds):
        connection.cursor().execute(
            "CREATE OR REPLACE FUNCTION public.clock_timestamp() RETURNS timestamptz LANGUAGE sql"
            f" AS $$ SELECT pg_catalog.clock_timestamp() + interval '{seconds} seconds' $$"
        )
        for name, value in {"_offset": 0.0, "_slow_offset": float("-inf"), "_sync_at": float("-inf")}.items():
            monkeypatch.setattr(clock, name, value)

    switch_database(OPTIONS={"options": "-c search_path=public,pg_catalog"})
    set_clock(0)
    yield set_clock
    connection.cursor().execute("DROP FUNCTION public.clock_timestamp")


@pytest.mark.parametrize("seconds", [-3600, 3600])
def test_ticks_and_limited_sends_go_on_and_no_slot_fires_twice(set_clock, start_cluster, server, seconds):
    server.answers["/a"] = {}
    ticking = ActionInstance.objects.register(name="t", action=quiet, concurrency="allow", trigger=IntervalTrigger(0.2))
    cluster = start_cluster(paceline={"LEASE": 3})
    Metered.pull("/a")
    wait_for(Pull.objects.exists)
    wait_for(ticking.executions.exists)

    set_clock(seconds)
    Metered.pull("/a", delay=2, expires=50)  # By then, every process has read the clock again.
    wait_for(lambda: Pull.objects.filter(status="succeeded").count() == 2)
    ticks = ticking.executions.count()
    wait_for(lambda: ticking.executions.count() > ticks + 2)

    slots = list(Execution.objects.order_by("pk").values_list("scheduled_for", flat=True))
    assert slots == sorted(set(slots))
    assert cluster.row().alive
    assert bool(cluster.lines("clock.stepped")) == (seconds < 0)
