from argparse import Namespace

from pulling.models import PollState
from pulling.operating import records, verbs
from scheduled_actions.operating.command import OperatorCommand, filled, lowered, row_id


class Command(OperatorCommand):
    help = "List, hasten and cancel polls."

    def define(self) -> None:
        listing = self.subcommand("list", self.list_polls, "List polls, newest first.", lists=True)
        listing.add_argument("--status", type=lowered, choices=PollState.Status.values)
        listing.add_argument("--key", help="The id given to execute().")
        listing.add_argument("--account", type=filled)
        self.subcommand("show", self.show, "Show a poll.").add_argument("id", type=row_id)
        for name, help in {"run": "Poll now, without the present wait.", "cancel": "Cancel polls."}.items():
            self.subcommand(name, self.change, help).add_argument("ids", type=row_id, nargs="+")

    def list_polls(self, given: Namespace) -> None:
        wanted = {name: value for name in ("status", "key", "account") if (value := getattr(given, name))}
        rows = PollState.objects.filter(**wanted).defer("plan", "result").order_by("-pk")
        columns = ["id", "name", "account", "key", "status", "iteration", "next_poll_at", "error"]
        self.print_rows(rows, records.poll_summary, columns)

    def show(self, given: Namespace) -> None:
        self.print_row(records.poll_record(self.one(PollState.objects.all(), given.id)))

    def change(self, given: Namespace) -> None:
        verb = verbs.POLL_NOW if given.subcommand == "run" else verbs.CANCEL_POLL
        self.apply(verb, self.these(PollState.objects.all(), given.ids))
