import os
import signal
from datetime import timedelta

import pytest
from django.db import OperationalError, connection, transaction
from prometheus_client.parser import text_string_to_metric_families

from pulling.models import FeedState, ProviderState, Tally
from scheduled_actions import IntervalTrigger
from scheduled_actions.models import ActionInstance, Cluster, Job, MissingCode, Trigger
from scheduled_actions.monitoring.health import Report
from scheduled_actions.testing import now
from tests.operating.commands import run
from tests.operating.pages import url
from tests.operating.scene import SECRET, beating_cluster, register
from tests.site.actions import Note
from tests.site.feeds import Metered, OneAtATime, OnePerSecond, Recording, Watched
from tests.support.cluster import wait_for

LONG = timedelta(minutes=5)


@pytest.fixture
def cluster(db):
    return beating_cluster(lease=600)


def found():
    return [(problem.kind, problem.critical) for problem in Report().problems]


def cause(kind):
    return next(problem.cause for problem in Report().problems if problem.kind == kind)


def make_late():
    Job.objects.update(due_at=now() - LONG)


def test_a_live_cluster_with_work_that_is_recent_or_not_yet_due_is_well(cluster):
    register().execute()
    Recording.pull("/tomorrow", delay=86_400)

    assert found() == []


def test_a_silent_cluster_is_critical_only_if_it_is_the_last(db):
    assert found() == [("no_cluster", True)]
    beating_cluster(ago=31)
    assert "suspended" in cause("no_cluster")
    beating_cluster()
    assert found() == [("silent_cluster", False)]


def test_a_job_or_a_trigger_that_has_been_due_too_long_is_overdue(cluster):
    instance = register(trigger=IntervalTrigger(60), concurrency="allow")
    Trigger.objects.update(wake_at=now() - LONG)
    assert found() == [("overdue", True)]

    instance.execute()
    instance.disable()
    make_late()
    assert found() == [("overdue", True)]
    assert "busy or stuck" in cause("overdue")


def test_a_queue_that_nobody_serves_is_named_at_once_and_is_critical_later(cluster):
    Cluster.objects.update(queues=["default"])
    register(queue="heavy", concurrency="allow").execute()

    assert found() == [("unserved_queue", False)]
    make_late()
    assert "serves the queue heavy" in cause("overdue")


def test_work_whose_code_no_cluster_has_is_reported_once_and_by_name(cluster):
    register(concurrency="allow").execute()
    MissingCode.objects.create(cluster=cluster.pk, code=Note.dotted_path)
    make_late()

    assert found() == [("missing_code", True)]
    assert Note.dotted_path in cause("missing_code")


def test_skips_are_critical_and_failures_a_warning_until_the_instance_is_disabled(cluster):
    instance = register()
    ActionInstance.objects.update(failing_since=now())
    assert found() == [("failing", False)]
    ActionInstance.objects.update(skips=3)
    assert found() == [("skipped", True)]
    instance.disable()
    assert found() == []


def test_many_problems_of_a_kind_are_summed_up(cluster):
    for number in range(9):
        register(str(number))
    ActionInstance.objects.update(failing_since=now())

    assert [problem.title for problem in Report().problems][5:] == ["4 more instances are failing"]


@pytest.mark.parametrize(
    ("feed", "state", "words"),
    [
        (Recording, lambda: {"enabled": False}, "disabled"),
        (Recording, lambda: {"paused_until": now() + LONG}, "resumes in"),
        (OnePerSecond, lambda: {"next_slot": now().timestamp() + 60}, "limit of 1 a second"),
        (Metered, lambda: {"buckets": {"3600": [[now().timestamp(), 5]]}}, "quota of 5/h is used up"),
    ],
)
def test_a_backlog_behind_a_providers_limit_is_no_failure_of_the_engine(cluster, feed, state, words):
    feed.pull("/late")
    row = ProviderState.objects.filter(pk=feed.provider.state().pk)
    make_late()
    assert found() == [("overdue", True)]

    row.update(**state())

    assert Report().passes()
    assert words in cause("backlog")


def test_a_provider_with_all_its_seats_taken_is_no_failure_either(cluster):
    OneAtATime.provider.state()
    OneAtATime.pull_many(["/1", "/2"])
    make_late()
    assert not Report().passes()

    Job.objects.filter(pk=Job.objects.earliest("pk").pk).update(state=Job.State.RUNNING)

    assert found() == [("backlog", False)]


def test_a_feed_is_stale_by_the_clock_even_if_no_dispatcher_has_marked_it(cluster):
    FeedState.objects.create(feed=Watched.dotted_path, watched_since=now() - LONG)
    assert found() == [("stale_feed", False)]
    Watched.provider.disable()
    assert "disabled" in cause("stale_feed")
    Watched.provider.enable()
    Tally.objects.create(feed=Watched.dotted_path, succeeded=1, last_success_at=now())
    assert found() == []


def test_a_suspended_dispatcher_shows_in_the_command_the_view_and_the_admin(start_cluster, admin_client):
    cluster = start_cluster(paceline={"LEASE": 3}).wait_until_up()
    wait_for(lambda: run("paceline status").code == 0)

    with transaction.atomic():
        list(Cluster.objects.locked())
        os.kill(cluster.dispatcher, signal.SIGSTOP)

    assert "suspended" in wait_for(lambda: (status := run("paceline status")).code and status.out)
    assert admin_client.get("/monitoring/health").status_code == 503
    assert "No cluster is alive" in admin_client.get(url(Cluster)).text


@pytest.mark.parametrize("page", ["/monitoring/health", "/monitoring/metrics"])
def test_monitoring_answers_only_the_token_or_staff_who_may_view(cluster, client, staff, settings, page):
    def bearing(value):
        return client.get(page, headers={"Authorization": value}).status_code

    assert [client.get(page).status_code, bearing("Bearer "), bearing("Bearer x")] == [403] * 3
    settings.PACELINE = {"MONITORING_TOKEN": "sesame"}
    assert [bearing(value) for value in ("Bearer sesame", "bearer  sesame", "Bearer é", "sesame")] == [
        200,
        200,
        403,
        403,
    ]
    visitors = [staff("view"), staff(), staff("view", is_staff=False)]
    assert [visitor.get(page).status_code for visitor in visitors] == [200, 403, 403]


def test_health_fails_on_a_warning_only_when_strict(cluster, admin_client):
    Recording.provider.disable()

    assert admin_client.get("/monitoring/health").json()["status"] == "warning"
    assert [admin_client.get(f"/monitoring/health{query}").status_code for query in ("", "?strict=0", "?strict")] == [
        200,
        200,
        503,
    ]
    assert [run(f"paceline status {option}").code for option in ("", "--strict")] == [0, 1]


def test_health_is_503_while_the_database_is_away(db, client, settings):
    def refuse(*args):
        raise OperationalError("the server has gone away")

    settings.PACELINE = {"MONITORING_TOKEN": "sesame"}
    with connection.execute_wrapper(refuse):
        assert client.get("/monitoring/health", headers={"Authorization": "Bearer sesame"}).status_code == 503


def test_metrics_describe_all_the_apps_and_clusters(scene, admin_client):
    for host in ("a", "b"):
        beating_cluster(host=host, lease=600)

    text = admin_client.get("/monitoring/metrics").text

    families = text_string_to_metric_families(text)
    values = {(each.name, *sorted(each.labels.values())): each.value for family in families for each in family.samples}
    assert values[("paceline_clusters_alive",)] == 2
    assert values["paceline_pulls_total", "failed", Recording.dotted_path] == 1
    assert values["paceline_provider_paused", Metered.provider.dotted_path] == 1
    assert values["paceline_units", "failed", scene.failed.name] == 1
    assert values["paceline_problems", "failing", "warning"] == 1
    assert SECRET not in text
