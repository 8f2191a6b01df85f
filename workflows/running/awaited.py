"""A step's side of waiting for other work: asking to hear of its end, and reading its result."""

import json
from typing import Any

from django.apps import apps

from scheduled_actions.engine import CodeMissing, queue
from scheduled_actions.running import enqueuing
from workflows.events import Stored
from workflows.models import WorkUnit
from workflows.pause import awaiting


def watch(branch: Stored, unit: WorkUnit) -> Stored:
    """Queue a branch's call if it has one, and have the end of its work posted to the inbox.

    Return the branch as it is to be stored.
    """
    if "call" in branch:
        call = branch["call"]
        options = {name: call[name] for name in ("retry", "timeout", "queue_name", "key")}
        keywords = json.loads(call["keywords"])
        branch = branch | awaiting(enqueuing.call(call["path"], keywords, handled="on_failure" in branch, **options))
    if branch["key"] == unit.job_ref:
        raise ValueError("A unit cannot wait for itself.")
    if branch["model"] == WorkUnit._meta.label_lower:  # A unit has no job while it is paused, so its row is marked.
        WorkUnit.objects.filter(pk=branch["pk"]).update(watched=True)
    else:
        queue.watch(branch["key"])
    return branch


def result_of(event: Stored) -> Any:
    """Fetch a result that is not JSON, and so was not copied into the event of its end."""
    label, pk = event["data_in"]
    if (row := rows_of(label).filter(pk=pk).first()) is None:
        raise LookupError(f"The result of {event['key']} is gone: its row was pruned or deleted.")
    return row.ending().present()


def rows_of(label: str) -> Any:
    """Return the manager of an awaited model, or raise `CodeMissing`."""
    try:
        return apps.get_model(label)._base_manager
    except LookupError:
        raise CodeMissing(f"The app of {label} is not installed.") from None
