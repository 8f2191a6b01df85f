import multiprocessing
from typing import Any

from django.core.management.base import CommandError, CommandParser
from django_q.brokers import get_broker
from django_q.management.commands import qcluster

from scheduled_actions.broker import Broker


class Command(qcluster.Command):
    help = "Starts a django-q2 cluster that also runs Paceline's actions, pulls, polls and workflows."

    def add_arguments(self, parser: CommandParser) -> None:
        super().add_arguments(parser)
        parser.add_argument(
            "--reload", action="store_true", help="Restart when the site's code changes. For development."
        )

    def execute(self, *args: Any, **options: Any) -> Any:
        if not options.get("reload"):
            return super().execute(*args, **options)
        _require_fork()
        from scheduled_actions.engine.cluster import reloading

        if reloading.is_child():
            return super().execute(*args, **options)
        if options["run_once"]:
            raise CommandError("Give --reload or --run-once, not both.")
        return reloading.run()  # The system checks are left to each cluster, so that a failed one can be mended.

    def handle(self, *args: Any, **options: Any) -> None:
        if options["cluster_name"]:
            # django-q2 read its settings at import, so a forked cluster would silently ignore the option.
            raise CommandError(f"Name the cluster in the environment: Q_CLUSTER_NAME={options['cluster_name']}")
        if not isinstance(get_broker(), Broker):
            super().handle(*args, **options)
            return
        _require_fork()
        from scheduled_actions.engine.cluster.django_q import main

        if not main.run(once=options["run_once"]):
            raise CommandError("The cluster ended without waiting for its work, which the next one will rescue.")


def _require_fork() -> None:
    """Call this before importing the cluster's modules, which a system with no `fork` cannot load."""
    if "fork" not in multiprocessing.get_all_start_methods():
        raise CommandError("Paceline's cluster needs fork(), which this system lacks. Use Linux, macOS or WSL.")
