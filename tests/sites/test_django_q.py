"""What a site has set up for django-q2 also serves Paceline's work."""

import os
import signal

from django.conf import settings as ours
from django.core.cache.backends.filebased import FileBasedCache
from django_q.brokers import get_broker
from django_q.status import Stat

from scheduled_actions.models import ActionInstance
from tests.site import trouble
from tests.site.actions import Note
from tests.site.marks import marks
from tests.support.cluster import wait_for, wait_for_status


def test_the_error_reporter_post_execute_and_the_count_of_reincarnations_work(start_cluster, tmp_path):
    cache = {"BACKEND": "django.core.cache.backends.filebased.FileBasedCache", "LOCATION": str(tmp_path / "cache")}
    apps = [*ours.INSTALLED_APPS, "tests.sites.apps.WatchesDjangoQ"]
    broker = get_broker()
    broker.cache = FileBasedCache(cache["LOCATION"], {})
    execution = ActionInstance.objects.register(name="note", action=Note).execute({"fail": 1})
    cluster = start_cluster(settings={"INSTALLED_APPS": apps, "CACHES": {"default": cache}})

    wait_for_status(execution, "failed")
    assert [each.error in execution.error for each in wait_for(lambda: marks("reported"))] == [True]
    wait_for(lambda: "maintenance" in [each.task for each in marks("post_execute")])
    os.kill(cluster.workers[0], signal.SIGKILL)
    wait_for(lambda: [stat.reincarnations for stat in Stat.get_all(broker)] == [1])


def test_a_task_of_the_sites_leaves_nothing_to_the_jobs_that_its_worker_runs_next(start_cluster):
    start_cluster(settings={"INSTALLED_APPS": [*ours.INSTALLED_APPS, "tests.sites.apps.UntidyWorkers"]})
    wait_for_status(ActionInstance.objects.register(name="untidy", action=trouble.untidy).execute(), "completed")
    assert {tuple(each.found) for each in marks("untidy")} == {tuple(trouble.CLEAN)}
