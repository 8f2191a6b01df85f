"""Real clusters beside a provider that is down, with too few descriptors, with slow handlers, and killed at a stop."""

import pytest
from django.db import connection

from pulling import Priority, Request
from pulling.models import Pull, QueuedPull
from tests.cluster.helpers import Turnstile, until_the_queue_is_empty
from tests.site.feeds import Light, Other, Recording, Reporting, ReportingWithoutTransaction, Waiting
from tests.site.marks import let_go, marks
from tests.site.models import Write
from tests.support.cluster import wait_for


def many(path, count, **options):
    return [Request(f"{path}?{number}", **options) for number in range(count)]


def test_two_clusters_wait_out_an_outage_and_only_probe_the_provider(start_cluster, server):
    server.answers["/ok"] = 503
    Light.pull_many(many("/ok", 500))
    clusters = [start_cluster(), start_cluster()]
    wait_for(lambda: any(cluster.lines("provider.down") for cluster in clusters) and not QueuedPull.objects.running())
    before_probes = len(server.received)
    wait_for(lambda: len(server.received) >= before_probes + 2)
    assert len(server.received) < 200

    server.answers["/ok"] = "ok"
    until_the_queue_is_empty()
    assert Pull.objects.filter(status="succeeded", tries=1).count() == 500


def test_slow_pulls_that_could_use_every_descriptor_fail_nothing_and_keep_out_no_urgent_pull(
    start_cluster, server, each_client
):
    server.answers |= {"/slow": (slow := Turnstile()), "/live": "ok"}
    Light.pull_many(many("/slow", 300, priority=Priority.LOWEST))
    start_cluster(paceline={"PULL_WORKERS": 1}, ulimit="-n 128")
    wait_for(lambda: len(slow.inside) >= 40)
    for count, feed in enumerate([Other, Recording], 1):
        feed.pull("/live", priority=Priority.HIGHEST)
        wait_for(lambda count=count: Pull.objects.count() == count)
    slow.opened.set()
    until_the_queue_is_empty()
    assert Pull.objects.filter(status="succeeded", tries=1).count() == 302


@pytest.mark.parametrize("live", [Other, Recording])
def test_a_feed_whose_handlers_are_slow_does_not_take_every_thread(start_cluster, server, live):
    server.answers["/ok"] = "ok"
    Waiting.pull_many(many("/ok", 100, priority=Priority.LOWEST))
    start_cluster(paceline={"PULL_WORKERS": 1})
    wait_for(lambda: len(marks("handling")) == 4)
    live.pull("/ok")
    assert wait_for(Pull.objects.first).feed == live.dotted_path
    assert len(server.received) < 100


def test_posts_that_were_answered_survive_a_kill_and_are_not_sent_again(start_cluster, server):
    server.answers["/ok"] = "ok"
    Waiting.pull_many(many("/ok", 8, method="POST"))
    stopped = start_cluster()
    wait_for(lambda: QueuedPull.objects.filter(lane="responses").count() == 8)
    stopped.kill()

    let_go("handlers")
    start_cluster()
    until_the_queue_is_empty()
    assert (len(server.received), len({each.url for each in marks("handled")})) == (8, 8)
    assert Pull.objects.filter(status="succeeded").count() == 8


@pytest.mark.parametrize(
    ("feed", "full", "database"),
    [
        (Reporting, 10, "default"),
        (ReportingWithoutTransaction, 1, "default"),
        (ReportingWithoutTransaction, 0, "other"),
    ],
)
def test_on_error_is_called_again_after_a_shortage(start_cluster, server, feed, full, database):
    server.answers["/bad"] = 400
    feed.pull("/bad", method="POST", properties={"full": full, "database": database})
    start_cluster(settings={"DATABASES": dict.fromkeys(["default", database], connection.settings_dict)})
    until_the_queue_is_empty()
    assert (len(server.received), Pull.objects.get().status, Write.objects.count()) == (1, "failed", 1)
