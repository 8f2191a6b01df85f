"""Watches batches."""

from collections.abc import Iterator
from datetime import timedelta

from scheduled_actions.models import Batch
from scheduled_actions.monitoring.health import MOST_OF_A_KIND, Monitor, Problem, Report, and_more
from scheduled_actions.operating import batches, words

DAY = timedelta(days=1)


class BatchesMonitor(Monitor):
    def problems(self) -> Iterator[Problem]:
        before, running = self.report.now - DAY, Batch.Status.RUNNING
        old = Batch.objects.filter(status=running, timeout_at=None, started_at__lt=before).order_by("pk")
        if shown := [_waiting(batch, self.report) for batch in old[:MOST_OF_A_KIND]]:
            yield from and_more(shown, old.count(), "long-running batch", Batch, status=running)
        failed = Batch.objects.filter(ended_at__gte=before).exclude(error="").order_by("-ended_at")
        if shown := [_failed(batch) for batch in failed[:MOST_OF_A_KIND]]:
            yield from and_more(shown, failed.count(), "failed batch callback", Batch)


def _waiting(batch: Batch, report: Report) -> Problem:
    title = f"{batch} has been running for {words.since(batch.started_at)}"
    waits = "; ".join(batches.waits_of(batch, report.waits)) or f"its callback {batch.then}"
    return Problem("waiting_batch", title, f"It has no timeout, and waits for {waits}.", model=Batch, pk=batch.pk)


def _failed(batch: Batch) -> Problem:
    title = f"The callback of batch #{batch.pk} ({batch.name}) failed"
    return Problem("failed_batch", title, words.summary(batch.error), model=Batch, pk=batch.pk)
