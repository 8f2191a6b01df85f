import multiprocessing
from typing import Any

from django.core.management.base import CommandError
from django_q.brokers import get_broker
from django_q.management.commands import qcluster

from scheduled_actions.broker import Broker


class Command(qcluster.Command):
    help = "Starts a django-q2 cluster that also runs Paceline's actions, pulls, polls and workflows."

    def handle(self, *args: Any, **options: Any) -> None:
        if options["cluster_name"]:
            # django-q2 read its settings at import, so a forked cluster would silently ignore the option.
            raise CommandError(f"Name the cluster in the environment: Q_CLUSTER_NAME={options['cluster_name']}")
        if not isinstance(get_broker(), Broker):
            super().handle(*args, **options)
            return
        if "fork" not in multiprocessing.get_all_start_methods():
            raise CommandError("Paceline's cluster needs fork(), which this system lacks. Use Linux, macOS or WSL.")
        from scheduled_actions.engine.cluster import main

        if not main.run(once=options["run_once"]):
            raise CommandError("The cluster ended without waiting for its work, which the next one will rescue.")
