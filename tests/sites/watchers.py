"""The real Sentry and OpenTelemetry SDKs, which leave what they would send as marks."""

import json
import logging
import sys
from types import SimpleNamespace

import sentry_sdk
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult
from sentry_sdk.integrations.logging import LoggingIntegration

from tests.site.marks import mark


class Transport(sentry_sdk.transport.Transport):
    def __init__(self, options=None):
        super().__init__(options)
        self.events = []

    def capture_envelope(self, envelope):
        if event := envelope.get_event():
            self.events.append(event)

    def flush(self, *_, **__):
        while self.events:
            mark("event", event=self.events.pop())


class Exporter(SpanExporter):
    def export(self, spans):
        for span in spans:
            mark("span", span=json.loads(span.to_json()))
        return SpanExportResult.SUCCESS


def set_up():
    from django_q import conf

    def report():
        mark("reported", error=type(sys.exception()).__name__, text=str(sys.exception()))
        sentry_sdk.capture_exception()  # As django-q-sentry does.

    conf.error_reporter = SimpleNamespace(report=report)
    # Version 2 turns error logs into events by default.
    logs = LoggingIntegration(event_level=logging.ERROR)
    sentry_sdk.init("http://key@localhost/1", transport=Transport, integrations=[logs])
    provider = TracerProvider()
    provider.add_span_processor(BatchSpanProcessor(Exporter(), schedule_delay_millis=3_600_000))
    trace.set_tracer_provider(provider)
