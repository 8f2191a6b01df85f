from argparse import Namespace

from django.core.management.base import CommandError

from scheduled_actions.monitoring.health import Missing, Report
from scheduled_actions.operating import terminal, words
from scheduled_actions.operating.command import OperatorCommand
from scheduled_actions.operating.records import values_of


class Command(OperatorCommand):
    help = "Say whether work is being run, and find stored rows whose code is gone."

    def define(self) -> None:
        status = self.subcommand("status", self.status, "Say what needs attention; exit 1 if any of it is critical.")
        status.add_argument("--strict", action="store_true", help="Exit 1 on a warning too.")
        self.subcommand("check", self.missing, "Name the stored rows whose code is gone; exit 1 if there are any.")

    def status(self, given: Namespace) -> None:
        report = Report()
        problems = [values_of(problem, "kind", "critical", "title", "cause") for problem in report.problems]
        clusters = [
            {"state": report.state_of(cluster), "workers": len(cluster.workers)}
            | values_of(cluster, "name", "host", "pid", "beat_at", "queues")
            for cluster in report.clusters
        ]
        queues = [vars(load) for load in report.loads]
        lines = [f"Status: {report.status}"]
        for problem in report.problems:
            lines += ["", f"{'CRITICAL' if problem.critical else 'WARNING '}  {problem.title}"]
            lines += [f"          {problem.cause}"] if problem.cause else []
        if clusters:
            lines += ["", *terminal.table(clusters, ["name", "host", "pid", "state", "workers", "beat_at"])]
        if queues:
            lines += ["", *terminal.table(queues, ["lane", "queue", "running", "ready", "oldest"])]
        self.emit({"status": report.status, "problems": problems, "clusters": clusters, "queues": queues}, lines)
        if not report.passes(strict=given.strict):
            raise CommandError(terminal.printable(report.problems[0].title))

    def missing(self, given: Namespace) -> None:
        if not (missing := Report().missing_code()):
            self.emit([], ["All stored rows have their code."])
            return
        records = [each._asdict() for each in missing]
        self.emit(records, [_line(each) for each in missing])
        raise CommandError(
            f"{words.counted(len({each.code for each in missing}), 'name')} cannot be found. "
            "Restore the code, list its former name in `aliases` or `step_aliases`, or cancel the rows."
        )


def _line(missing: Missing) -> str:
    return f"{missing.code} is needed by {missing.what} ({words.counted(missing.rows, 'row')})"
