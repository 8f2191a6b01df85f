from datetime import timedelta

import pytest

from scheduled_actions import IntervalTrigger
from scheduled_actions.models import Execution, Job, Trigger
from scheduled_actions.testing import advance, drain
from tests.site.actions import quiet, register

pytestmark = pytest.mark.django_db


def test_deleting_an_instance_cancels_its_work_and_removes_its_history_in_batches(monkeypatch):
    monkeypatch.setattr("scheduled_actions.engine.jobs.pruning.BATCH", 2)
    instance = register(action=quiet, concurrency="allow", trigger=IntervalTrigger(1))
    advance(6)
    instance.execute(delay=60)

    instance.delete()
    assert 0 < Execution.objects.count() < 8
    drain()

    assert not Execution.objects.exists()
    assert not Job.objects.exists()
    assert not Trigger.objects.exists()


def test_old_history_is_pruned_but_not_live_work_or_the_latest_executions(settings):
    settings.PACELINE = {"KEEP_EXECUTIONS": 2}
    instance = register(action=quiet, trigger=IntervalTrigger(60, times=5))
    advance(300)
    waiting = register(name="later").execute(delay=timedelta(days=90))
    latest = list(instance.executions.order_by("pk").values_list("pk", flat=True))[-2:]

    advance(timedelta(days=29))
    assert Execution.objects.count() == 6
    advance(timedelta(days=2))
    assert sorted(Execution.objects.values_list("pk", flat=True)) == [*latest, waiting.pk]


def test_how_long_history_is_kept_is_a_setting(settings):
    settings.PACELINE = {"HISTORY": "1h", "KEEP_EXECUTIONS": 0}
    register(action=quiet).execute()
    advance("59m")
    assert Execution.objects.exists()
    advance("2m")
    assert not Execution.objects.exists()
