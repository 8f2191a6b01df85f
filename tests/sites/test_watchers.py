"""What Sentry, OpenTelemetry and django-q2's error reporters get from a real cluster."""

import json
from collections import Counter

from django.conf import settings as ours
from opentelemetry.sdk.trace import TracerProvider

import workflows
from pulling import Poll
from scheduled_actions import batch
from scheduled_actions.engine import internal_jobs
from scheduled_actions.models import ActionInstance, Job
from tests.site import failing
from tests.site.marks import marks
from tests.support.cluster import wait_for, wait_for_status

HERE = f"{failing.__name__}."
FAILURES = {  # Each job's name, with its error, and what it calls itself as it leaves things in Sentry's scope.
    "an_action": ("ValueError", "action"),
    "a_task": ("ValueError", "task"),
    "dies": ("WorkerLost", None),
    "overruns": ("TimeoutError", None),
    "Refused": ("BadStatus", None),
    "Raising": ("ValueError", "pull"),
    "Together": ("KeyError", None),
    "Pages": ("ValueError", "sync"),
    "Loop": ("PullError", None),
    "a_source": ("ValueError", "poll"),
    "Polled": ("PullError", None),
    "Steps.second": ("ValueError", "step"),
    "a_callback": ("ValueError", "then"),
    "a-chore": ("ValueError", "chore"),
}


def test_each_failure_is_one_event_and_each_try_a_span(server, start_cluster):
    server.answers |= {"/fine": "fine", "/bad": "bad", "/gone": 404, "/pages": [], "/loop": {"next": "/loop"}}
    tracer = TracerProvider().get_tracer("test")
    lost = failing.dies.enqueue()
    apps = [*ours.INSTALLED_APPS, "tests.sites.apps.Watched"]
    cluster = start_cluster(settings={"INSTALLED_APPS": apps}, paceline={"STOP_GRACE": 60})
    wait_for_status(lost, "lost")  # First, since a killed worker takes with it what it has not sent.
    with tracer.start_as_current_span("call") as call:
        ActionInstance.objects.register(name="fails", action=failing.an_action).execute()
        for task in (failing.a_task, failing.overruns, failing.asks):
            task.enqueue()
        with batch("all", then=failing.a_callback):
            failing.Refused.pull("/gone")
        failing.Raising.pull(f"/fine?hook={failing.SECRET}-url", log_url="/a-hook")
        failing.Together.pull_many(["/fine", "/bad"])
        failing.Pages.run()
        failing.Loop.run()
        for source in (failing.a_source, failing.Polled.request("/gone")):
            Poll(source).until_true(failing.never).static_delay(0.01).max_errors(2).execute()
        workflows.start(failing.Steps())
        workflows.trigger("go")
        internal_jobs.each(failing.a_chore, ["chore"])
    wait_for(lambda: not Job.objects.exists())
    assert cluster.stop() == 0

    assert failing.SECRET not in json.dumps([vars(each) for each in marks()])
    # django-q2 logs a worker's death as critical, whatever its job.
    check_events([each.event for each in marks("event") if each.event.get("logger") != "django-q"])
    assert Counter(each.error for each in marks("reported")) == Counter(error for error, _ in FAILURES.values())
    check_spans([each.span for each in marks("span")], call.get_span_context(), cluster.lines(), server)


def check_events(events):
    found = [
        (each.get("transaction", "").removeprefix(HERE), each["exception"]["values"][-1]["type"]) for each in events
    ]
    assert sorted(found) == sorted((name, error) for name, (error, _) in FAILURES.items())
    for event in events:
        name = event["transaction"].removeprefix(HERE)
        own = [] if name == "a-chore" else list(filter(None, FAILURES[name][1:]))  # An item's scope ends with it.
        breadcrumbs = event["breadcrumbs"]["values"]
        assert [tag.removeprefix("job-") for tag in event.get("tags", ()) if tag.startswith("job-")] == own
        assert list(event.get("user", {}).values()) == own
        assert [each["message"] for each in breadcrumbs if each.get("category") == "job"] == own
        assert not [each for each in breadcrumbs if each.get("data", {}).get("event.action") == "execution.ended"]
    assert len({event["contexts"]["trace"]["trace_id"] for event in events}) == len(events)


def check_spans(spans, call, lines, server):
    def named(name):
        return [span for span in spans if span["name"] == f"process {HERE}{name}"]

    def statuses(name):
        return sorted(span["status"]["status_code"] for span in named(name))

    alone = [span for span in spans if span["context"]["trace_id"] != f"0x{call.trace_id:032x}"]
    assert [span for span in alone if not span["links"]] == named("dies")
    for name in ("an_action", "dies", "overruns", "Refused", "Raising", "a_callback"):
        assert statuses(name) == ["ERROR"], name
    for name in ("a_task", "a_source", "Steps.second"):
        assert statuses(name) == ["ERROR", "ERROR"], name
    assert statuses("Steps.start") == statuses("asks") == ["UNSET"]

    (task,), (pull,) = named("asks"), named("Quiet")
    (request,) = [span for span in spans if span["parent_id"] == pull["context"]["span_id"]]
    assert (task["parent_id"], pull["parent_id"]) == (f"0x{call.span_id:016x}", task["context"]["span_id"])
    assert (task["kind"], request["kind"], request["name"]) == ("SpanKind.CONSUMER", "SpanKind.CLIENT", "GET")
    assert task["attributes"]["messaging.destination.name"] == f"{HERE}asks"
    assert pull["start_time"] <= request["start_time"] < request["end_time"] <= pull["end_time"]
    assert request["attributes"] == {
        "http.request.method": "GET",
        "http.response.status_code": 200,
        "url.full": f"{server.origin}/fine?page=1",
        "server.address": "127.0.0.1",
        "server.port": int(server.origin.rpartition(":")[2]),
    }
    requests = [span["attributes"].get("error.type") for span in spans if span["kind"] == "SpanKind.CLIENT"]
    assert (len(requests), requests.count("404")) == (len(server.received), 3)

    ids = {(span["context"]["trace_id"][2:], span["context"]["span_id"][2:]) for span in spans}
    ends = ("execution.ended", "pull.ended", "poll.ended", "sync.ended", "unit.ended")
    assert {line.get("event.action") for line in lines} >= set(ends)
    for line in lines:
        if line.get("event.action") in ends or line.get("labels", {}).get("job") in ("action", "pull", "poll", "step"):
            assert (line["trace.id"], line["span.id"]) in ids, line
