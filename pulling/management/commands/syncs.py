from argparse import ArgumentParser, Namespace
from time import sleep
from typing import Any

from django.core.management.base import CommandError
from django.db import reset_queries

from pulling.feed import feeds
from pulling.models import SyncRun
from pulling.operating import records, runs, verbs
from pulling.operating.queue import priority
from pulling.syncs import starting, turns
from scheduled_actions.monitoring.health import Report
from scheduled_actions.operating import listing, terminal, words
from scheduled_actions.operating.command import OperatorCommand, filled, lowered, row_id
from scheduled_actions.operating.following import LOOK_EVERY
from scheduled_actions.operating.progress_bar import ProgressBar
from scheduled_actions.operating.typed import pick, read_json


def status(text: str) -> str:
    return " ".join(lowered(text).replace("-", " ").replace("_", " ").split())


class Command(OperatorCommand):
    help = "Start, follow, cancel, retry and force the runs of syncs."

    def define(self) -> None:
        listing = self.subcommand("list", self.list_runs, "List runs, newest first.", lists=True)
        listing.add_argument("--sync", type=filled)
        listing.add_argument("--account", type=filled)
        listing.add_argument("--status", type=status, choices=runs.STATUSES)
        _waiting(self.subcommand("show", self.show, "Show a run.")).add_argument("id", type=row_id)
        rejected = self.subcommand("rejections", self.rejections, "List a run's rejected records.", lists=True)
        rejected.add_argument("id", type=row_id)

        run = _waiting(self.subcommand("run", self.run, "Queue a run."))
        run.add_argument("sync")
        run.add_argument("--account", type=filled)
        run.add_argument(
            "--keywords", nargs="+", action="extend", default=[], metavar="NAME=TEXT", help="Or a JSON object."
        )
        run.add_argument("--full", action="store_true", help="Ignore the bookmark.")
        run.add_argument("--force", action="store_true", help="Be full, and remove missing rows however many.")
        run.add_argument("--priority", type=priority, help="A name such as HIGH, or a number.")
        run.add_argument("--delay", help="Seconds, or ISO 8601 such as PT10M.")

        cancel = self.subcommand("cancel", self.cancel, "Cancel runs. Their pages so far stay.")
        cancel.add_argument("ids", type=row_id, nargs="+")
        retry = _waiting(self.subcommand("retry", self.retry, "Write rejected records, and go on from a failed page."))
        chosen = retry.add_mutually_exclusive_group(required=True)
        chosen.add_argument("ids", type=row_id, nargs="*", default=[])
        chosen.add_argument("--sync", type=filled, help="All of this sync's runs that are still failed.")
        force = self.subcommand("force", self.force, "Remove the rows that a run found too many to remove.")
        _waiting(force).add_argument("id", type=row_id)

    def list_runs(self, given: Namespace) -> None:
        rows = _of_sync(given.sync) if given.sync else SyncRun.objects.all()
        rows = runs.with_status(rows, given.status) if given.status else rows
        rows = runs.by_account_index(rows).filter(account=given.account) if given.account else rows
        found = listing.first(rows.order_by("-pk"), self.limit + 1)
        columns = ["id", "sync", "account", "keywords", "status", "started_at", *SyncRun.COUNTS, "waits_for", "error"]
        self.print_rows(found, records.run_record, columns, runs.prepare)

    def show(self, given: Namespace) -> None:
        run = self._run(given.id)
        self._follow(run) if given.wait else self.print_row(records.run_record(run))

    def rejections(self, given: Namespace) -> None:
        rows = self._run(given.id).rejections
        self.print_rows(rows, records.rejection_record, ["id", "superseded", "cause", "record"])

    def run(self, given: Namespace) -> None:
        sync: Any = feeds.get(pick(given.sync, runs.sync_choices(), "sync"))
        options = {"full": given.full or given.force, "force": given.force, "priority": given.priority}
        self._queued(starting.run(sync, given.account, _keywords(given.keywords), delay=given.delay, **options), given)

    def cancel(self, given: Namespace) -> None:
        self.apply(verbs.CANCEL_RUN, self.these(SyncRun.objects.all(), given.ids))

    def retry(self, given: Namespace) -> None:
        if given.sync:
            rows = runs.with_status(_of_sync(given.sync), runs.STILL_FAILED)
        else:
            rows = self.these(SyncRun.objects.all(), given.ids)
        if not given.wait:
            return self.apply(verbs.RETRY_RUN, rows)
        if len(given.ids) != 1:
            raise ValueError("--wait follows one run: give one id.")
        run = rows.get()
        if not (run.retry() or run.status in SyncRun.GOING):
            raise ValueError(f"{run} completed, and has no rejected record to write.")
        return self._follow(run)

    def force(self, given: Namespace) -> None:
        if (forced := turns.force_once(run := self._run(given.id))) is None:
            raise ValueError(f"{run} did not stop at too many missing rows, or has been forced already.")
        self._queued(forced, given)

    def _run(self, pk: int) -> Any:
        runs.prepare([run := self.one(SyncRun.objects.all(), pk)])
        return run

    def _queued(self, run: SyncRun, given: Namespace) -> None:
        if given.wait:
            self._follow(run)
        else:
            self.emit(records.run_record(self._run(run.pk)), [f"{run} is queued."])

    def _follow(self, run: Any) -> None:
        if run.status in SyncRun.GOING:
            self.note(f"Waiting for {run}. Interrupting this leaves it going.")
            if not Report().live:
                self.note("No cluster is alive, so it will not go on until one starts.")
        with ProgressBar(self.stderr) as bar:
            while (run := self._run(run.pk)).status in SyncRun.GOING:
                leader = run.leader
                bar.show(runs.share_done(leader), runs.activity_of(leader) or "Queued", runs.counts_of(leader))
                sleep(LOOK_EVERY)
                reset_queries()
        record = records.run_record(run)
        self.emit(record, terminal.detail({name: record[name] for name in ("status", *SyncRun.COUNTS, "error")}))
        if run.rejected:
            self.note(f"`syncs rejections {run.pk}` lists the {words.counted(run.rejected, 'rejected record')}.")
        if run.status != SyncRun.Status.COMPLETED:
            raise CommandError(f"{run} ended as {run.status}.")


def _waiting(parser: ArgumentParser) -> ArgumentParser:
    parser.add_argument("--wait", action="store_true", help="Show its progress, and exit 0 only if it completes.")
    return parser


def _of_sync(typed: str) -> Any:
    rows = SyncRun.objects.all()
    return runs.of_sync(rows, pick(typed, runs.sync_choices(), "sync", stored=rows.filter(sync=typed).exists))


def _keywords(typed: list[str]) -> dict[str, Any]:
    keywords: dict[str, Any] = {}
    for each in typed:
        name, equals, text = each.partition("=")
        if each.lstrip().startswith("{"):
            keywords |= read_json(each)
        elif equals:
            keywords[name.strip()] = text
        else:
            raise ValueError(f"{each} is neither NAME=TEXT nor a JSON object.")
    if "account" in keywords:
        raise ValueError("The account is no keyword: give it as --account.")
    return keywords
