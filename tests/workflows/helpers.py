import workflows
from scheduled_actions.testing import drain
from workflows.models import QueuedEvent

DAY = 86_400


def started(work, **options):
    """Start a unit, and let it run as far as it can."""
    unit = workflows.start(work, **options)
    drain(raise_errors=False)
    return fresh(unit)


def fresh(row):
    row.refresh_from_db()
    return row


def queued():
    return list(QueuedEvent.objects.order_by("number").values_list("data", flat=True))


def timeline(unit):
    return [(entry.step, entry.outcome, entry.event and entry.event.data) for entry in unit.timeline.all()]
