"""Events and spans in the cases that need time to pass. tests/sites/test_watchers.py has those of a real cluster."""

import errno
import logging
import subprocess
import sys

import pytest
import sentry_sdk
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from sentry_sdk.utils import event_from_exception

from logging_json import log_context
from logging_json.context import add_context
from pulling import Poll, Token
from pulling.testing import respond
from scheduled_actions.engine import internal_jobs
from scheduled_actions.engine.cluster.rescue import rescue
from scheduled_actions.engine.execution import sentry
from scheduled_actions.engine.execution.lanes import DISCARD_AT_CRASHES
from scheduled_actions.models import Job
from scheduled_actions.testing import advance, drain
from tests.pulling.syncs.helpers import synced, variant
from tests.site import failing
from tests.site.feeds import Light
from tests.sites.watchers import Transport
from tests.support.cluster import ROOT

pytestmark = pytest.mark.django_db


@pytest.fixture
def events():
    """Give a function that returns the name and the error's type of each event so far."""
    client = sentry_sdk.Client("http://key@localhost/1", transport=Transport, default_integrations=False)
    with sentry_sdk.isolation_scope() as scope:
        scope.set_client(client)
        yield lambda: [
            (event["transaction"].rpartition(".")[2], event["exception"]["values"][-1]["type"])
            for event in client.transport.events
        ]


@pytest.fixture
def spans(monkeypatch):
    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    monkeypatch.setattr(trace, "_TRACER_PROVIDER", provider)  # `set_tracer_provider` cannot be undone.
    return exporter.get_finished_spans


def a_call():
    return TracerProvider(shutdown_on_exit=False).get_tracer("test").start_as_current_span("call")


def test_an_internal_job_is_reported_only_after_its_last_try(events, monkeypatch):
    monkeypatch.setattr(internal_jobs, "RETRY", failing.Retry(times=1, delay=60))
    internal_jobs.later(failing.a_chore, name="mail")
    drain()
    assert events() == []
    advance(60)
    assert events() == [("a-chore", "ValueError")]


@pytest.mark.parametrize(("number", "is_kept"), [(errno.ENOSPC, False), (errno.EACCES, True)])
def test_djangos_line_about_a_receiver_is_no_event_if_it_is_to_be_called_again(events, number, is_kept):
    error = OSError(number, "It failed")
    record = logging.makeLogRecord({"name": "django.dispatch", "exc_info": (OSError, error, None)})
    with sentry.naming("a.job"), sentry.own_scope():
        sentry_sdk.capture_event(event_from_exception(error)[0], {"log_record": record})
    assert bool(events()) is is_kept


def test_a_poll_that_times_out_is_reported_and_its_misses_are_not(events):
    Poll(failing.a_source).until_true(failing.never).static_delay(10).timeout(25).execute()
    advance(30, raise_errors=False)
    assert events() == [("a_source", "TimeoutError")]


def test_a_forgotten_bookmark_is_reported_only_if_the_run_fails(events):
    sync = variant(since=Token("next", param="token"), records="items")
    page = {"items": [], "next": "t"}
    synced(page, sync)
    assert (synced(lambda request: 410 if request.params else page, sync).status, events()) == ("completed", [])
    assert (synced(410, sync).status, events()) == ("failed", [(sync.__name__, "PullError")])


def test_a_job_that_the_dispatcher_gives_up_on_is_reported(events, django_capture_on_commit_callbacks):
    failing.dies.enqueue()
    Job.objects.update(state=Job.State.RUNNING, crashes=DISCARD_AT_CRASHES - 1)
    with django_capture_on_commit_callbacks(execute=True):
        rescue(Job.objects.running())
    assert events() == [("dies", "WorkerLost")]


def test_an_error_that_quotes_a_hidden_url_is_reported_without_it(events, spans, monkeypatch):
    def quote(self, response):
        raise ValueError(f"Nothing at {response.request.url}")

    monkeypatch.setattr(Light, "on_response", quote)
    Light.pull(f"/hooks/{failing.SECRET}", log_url="/hooks/...")
    with respond({f"/hooks/{failing.SECRET}": "fine"}):
        advance("1h", raise_errors=False)
    assert events() == [("Light", "ValueError")]
    sent = repr(sentry_sdk.get_client().transport.events) + "".join(span.to_json() for span in spans())
    assert (failing.SECRET in sent, "Nothing at /hooks/..." in sent) == (False, True)


def test_each_tick_of_a_schedule_begins_a_trace(spans):
    with a_call() as call, respond({"/a": "fine"}):
        Light.schedule("a", "/a", every=60)
        advance(130)
    traces = [span.context.trace_id for span in spans() if span.name.startswith("process")]
    assert len({*traces} - {call.get_span_context().trace_id}) == len(traces) > 1


def test_a_trace_that_is_not_sampled_stays_so(spans):
    with trace.use_span(trace.NonRecordingSpan(trace.SpanContext(1, 1, is_remote=True))):
        failing.asks.enqueue()
    with respond({"/fine": "fine"}) as sent:
        drain()
    assert (len(sent), spans()) == (1, ())


def test_a_correlation_id_is_kept_beside_the_traces_id():
    top, labels = {}, {}
    with log_context(correlation_id="abc"), a_call() as call:
        add_context(top, labels)
    assert (int(top["trace.id"], 16), labels) == (call.get_span_context().trace_id, {"correlation_id": "abc"})


def test_neither_library_is_imported_for_a_site_that_has_not():
    code = """
import django, sys
django.setup()
from scheduled_actions.engine import in_own_context, job_scope, queue, report_failure, tracing
job = queue.NO_JOB._replace(code="code", context="")
with job_scope(job, tracing.start(job, "lane")):
    in_own_context(report_failure, job.code, ValueError())
assert {"opentelemetry", "sentry_sdk"}.isdisjoint(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True)
