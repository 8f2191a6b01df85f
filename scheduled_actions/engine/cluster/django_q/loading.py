"""Makes the order of `INSTALLED_APPS` immaterial, by mending what django-q2 decides when it is loaded first."""

from typing import Any

from django.core.management import get_commands
from django_q.conf import Conf


def add_settings(added: dict[str, Any]) -> None:
    """django-q2 reads `Q_CLUSTER` once, when it is imported."""
    for key, value in added.items():
        setattr(Conf, key.upper(), value)


def extend_qcluster() -> None:
    """Django gives a command to the first app that has it, in a table that it keeps. A site's own command stays."""
    commands = get_commands()
    if commands["qcluster"] == "django_q":
        commands["qcluster"] = "scheduled_actions"
