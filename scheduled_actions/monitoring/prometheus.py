"""Puts metrics in Prometheus's formats. Nothing is kept in the process, so every web worker answers alike."""

from collections.abc import Iterator, Sequence
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.exposition import choose_encoder

from scheduled_actions.monitoring.health import Metric


class _Collector:
    def __init__(self, metrics: Sequence[Metric]) -> None:
        self.metrics = metrics

    def collect(self) -> Iterator[Any]:
        for metric in self.metrics:
            kind = CounterMetricFamily if metric.counter else GaugeMetricFamily
            family = kind(f"paceline_{metric.name}", metric.help, labels=metric.labels)
            for labels, value in metric.samples.items():
                family.add_metric(labels, float(value))
            yield family


def expose(metrics: Sequence[Metric], accept: str) -> tuple[bytes, str]:
    encode, content_type = choose_encoder(accept)
    return encode(_Collector(metrics)), content_type
