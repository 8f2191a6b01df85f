"""The base of our management commands: subcommands, tables for people, and `--json` for scripts."""

import json
from argparse import SUPPRESS, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from django.core.serializers.json import DjangoJSONEncoder
from django.db import DatabaseError
from django.db.models import QuerySet

from scheduled_actions.engine import db
from scheduled_actions.operating import busy, listing, terminal, words
from scheduled_actions.operating.terminal import Record
from scheduled_actions.operating.typed import read_json
from scheduled_actions.operating.verbs import FIRST_FEW, Verb

BATCH = 2000
LONGEST_LIST = 100_000
Run = Callable[[Namespace], None]


def json_text(text: str) -> Any:
    try:
        return read_json(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


def row_id(text: str) -> int:
    if not (digits := text.strip().removeprefix("#")).isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a number")
    return int(digits)


def filled(text: str) -> str:
    """Refuse an empty filter, as from an unset shell variable: it would choose everything."""
    if not text:
        raise ArgumentTypeError("it is empty")
    return text


def lowered(text: str) -> str:
    return text.strip().lower()


def _limit(text: str) -> int:
    if not 1 <= int(text) <= LONGEST_LIST:
        raise ArgumentTypeError(f"must be from 1 to {LONGEST_LIST:,}")
    return int(text)


class OperatorCommand(BaseCommand):
    requires_system_checks: Any = []  # They must work, and quickly, while the site is unwell.

    def define(self) -> None:
        """Call `subcommand` for each."""
        raise NotImplementedError

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--json", action="store_true", help="Print JSON.")
        self._subcommands = parser.add_subparsers(dest="subcommand", required=True, metavar="subcommand")
        self._runs: dict[str, Run] = {}
        self.define()

    def subcommand(self, name: str, run: Run, help: str, *, lists: bool = False) -> ArgumentParser:
        self._runs[name] = run
        parser: ArgumentParser = self._subcommands.add_parser(name, help=help, description=help)
        parser.add_argument("--json", action="store_true", default=SUPPRESS, help="Print JSON.")
        # Django's own options, which people put last.
        for option in ("--settings", "--pythonpath"):
            parser.add_argument(option, default=SUPPRESS, help=SUPPRESS)
        for option in ("--traceback", "--no-color"):
            parser.add_argument(option, action="store_true", default=SUPPRESS, help=SUPPRESS)
        if lists:
            parser.add_argument("--limit", type=_limit, default=50, help="The most rows to list (50).")
        return parser

    def handle(self, *args: Any, **options: Any) -> None:
        self.as_json, self.limit = options["json"], options.get("limit", LONGEST_LIST)
        try:
            self._runs[options["subcommand"]](Namespace(**options))
        except ValueError as error:
            raise CommandError(terminal.printable(str(error))) from error
        except DatabaseError as error:
            if db.backend().is_busy(error):
                raise CommandError(busy.explain(error)) from error
            hint = " Has `manage.py migrate` been run?" if db.is_missing_table(error) else ""
            raise CommandError(f"The database cannot be used.{hint} {error}") from error

    def emit(self, value: Any, lines: Iterable[str]) -> None:
        text = json.dumps(value, cls=DjangoJSONEncoder, indent=2) if self.as_json else "\n".join(lines)
        self.stdout.write(terminal.printable(text))

    def print_row(self, record: Record) -> None:
        self.emit(record, terminal.detail(record))

    def print_rows(
        self, rows: Any, record: Callable[[Any], Record], columns: Sequence[str], prepare: Any = None
    ) -> None:
        """`prepare` is given the rows by the batch, to fetch what else their records need."""
        found = listing.first(rows, self.limit + 1) if isinstance(rows, QuerySet) else rows
        for first in range(0, len(found) if prepare else 0, listing.BATCH):
            prepare(found[first : first + listing.BATCH])
        records = [record(row) for row in found[: self.limit]]
        self.emit(records, terminal.table(records, columns))
        if len(found) > self.limit:
            self.note(f"These are the first {self.limit:,}; --limit shows more.")

    def note(self, text: str) -> None:
        """Write to standard error, which keeps the output fit for a pipe."""
        self.stderr.write(terminal.printable(text), style_func=str)

    def one(self, rows: QuerySet[Any], pk: int) -> Any:
        if (row := rows.filter(pk=pk).first()) is None:
            raise ValueError(words.absent(rows.model, pk))
        return row

    def these(self, rows: QuerySet[Any], ids: Sequence[int]) -> QuerySet[Any]:
        return rows.filter(pk__in=[self.one(rows.only("pk"), pk).pk for pk in ids])

    def apply(self, verb: Verb, rows: QuerySet[Any], *, must_change: bool = True, **options: Any) -> None:
        """Apply a verb batch by batch, with progress. It is an error if it applied to none, unless that is harmless."""
        ids, changed, noun = list(rows.order_by("pk").values_list("pk", flat=True)), 0, rows.model._meta.verbose_name
        some = list(rows.model.objects.filter(pk__in=ids[:FIRST_FEW]))  # Now, since the verb may delete them.
        done = verb.done_to(some) if len(some) == len(ids) else verb.done
        for first in range(0, len(ids), BATCH):
            changed += verb.apply(rows.model.objects.filter(pk__in=ids[first : first + BATCH]), **options)
            if len(ids) > BATCH:
                self.note(f"{min(first + BATCH, len(ids)):,} of {len(ids):,}")
        self.emit({"matched": len(ids), "changed": changed}, [f"{done} {words.counted(changed, noun)}."])
        if changed:
            after = rows.model.objects.filter(pk__in=ids[:FIRST_FEW]).order_by("pk")
            for remark in filter(None, [*map(verb.sequel, after), *verb.holds(some)]):
                self.note(remark)
        if must_change and some and not changed:
            raise CommandError(terminal.printable(verb.declining(some[0] if len(ids) == 1 else "them", some)))
