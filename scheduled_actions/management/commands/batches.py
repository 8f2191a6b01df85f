from argparse import Namespace
from time import sleep
from typing import Any

from django.db import reset_queries

from scheduled_actions.engine import members
from scheduled_actions.models import Batch
from scheduled_actions.monitoring.health import Report
from scheduled_actions.operating import batches, words
from scheduled_actions.operating.command import OperatorCommand, filled, lowered, row_id
from scheduled_actions.operating.following import LOOK_EVERY
from scheduled_actions.operating.progress_bar import ProgressBar


class Command(OperatorCommand):
    help = "List, follow and cancel batches."

    def define(self) -> None:
        listing = self.subcommand("list", self.list_batches, "List batches, newest first.", lists=True)
        listing.add_argument("--name", type=filled)
        listing.add_argument("--status", type=lowered, choices=Batch.Status.values)
        show = self.subcommand("show", self.show, "Show a batch, and what it waits for.")
        show.add_argument("id", type=row_id)
        show.add_argument("--wait", action="store_true", help="Show its progress; exit 0 only if all of it succeeds.")
        failed = self.subcommand("failures", self.failures, "List a batch's failed members.", lists=True)
        failed.add_argument("id", type=row_id)
        cancel = self.subcommand("cancel", self.cancel, "Cancel batches, with their members.")
        cancel.add_argument("ids", type=row_id, nargs="+")
        retry = self.subcommand("retry", self.retry, "Call again the callbacks that failed.")
        retry.add_argument("ids", type=row_id, nargs="+")

    def list_batches(self, given: Namespace) -> None:
        chosen = {name: value for name in ("name", "status") if (value := getattr(given, name))}
        rows = Batch.objects.with_counts().filter(**chosen).order_by("-pk")
        self.print_rows(rows, batches.batch_record, ["id", "name", "status", "started_at", *members.COUNTS, "error"])

    def show(self, given: Namespace) -> None:
        batch = self._follow(given.id) if given.wait else self._batch(given.id)
        self.print_row(batches.batch_record(batch) | {"waits_for": batches.waits_of(batch, Report().waits)})
        if given.wait and batch.failed:
            self.note(f"`batches failures {batch.pk}` lists the {words.counted(batch.failed, 'failed member')}.")
        if given.wait and (batch.succeeded < batch.total or batch.is_stopped or batch.error):
            how = "; ".join(filter(None, [batches.counts_of(batch), batches.remark_on(batch)]))
            raise ValueError(f"{batch} ended as {batch.status}: {how}.")

    def failures(self, given: Namespace) -> None:
        self.print_rows(self._batch(given.id).failures, batches.failure_record, ["code", "ref", "ended_at", "error"])

    def cancel(self, given: Namespace) -> None:
        self.apply(batches.CANCEL, self.these(Batch.objects.all(), given.ids))

    def retry(self, given: Namespace) -> None:
        self.apply(batches.RETRY, self.these(Batch.objects.all(), given.ids))

    def _batch(self, pk: int) -> Any:
        return self.one(Batch.objects.with_counts(), pk)

    def _follow(self, pk: int) -> Any:
        if (batch := self._batch(pk)).ended_at is None:
            self.note(f"Waiting for {batch}. Interrupting this leaves it going.")
            if not Report().live:
                self.note("No cluster is alive, so it will not go on until one starts.")
        with ProgressBar(self.stderr) as bar:
            while (batch := self._batch(pk)).ended_at is None:
                activity = batches.remark_on(batch).capitalize() or "Running"
                bar.show(batches.share_done(batch), activity, batches.counts_of(batch))
                sleep(LOOK_EVERY)
                reset_queries()
        return batch
