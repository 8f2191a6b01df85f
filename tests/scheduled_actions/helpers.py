from datetime import timedelta

from django.core import mail

from scheduled_actions import action
from scheduled_actions.models import Execution, Trigger
from scheduled_actions.testing import drain, now
from tests.site.actions import register
from tests.site.marks import marks

behaviour = {}


@action
def scripted(context):
    return behaviour["run"](context)


def run(function, **options):
    behaviour["run"] = function
    execution = register(action=scripted, **options).execute()
    drain(raise_errors=False)
    execution.refresh_from_db()
    return execution


def heard():
    return [(mark.event, getattr(mark, "status", None)) for mark in marks("heard")]


def statuses():
    return list(Execution.objects.order_by("pk").values_list("status", flat=True))


def subjects():
    return [message.subject.removeprefix("[Django] ") for message in mail.outbox]


def slots(instance):
    """Return the seconds from the instance's first slot to each."""
    moments = list(instance.executions.order_by("pk").values_list("scheduled_for", flat=True))
    return [(moment - moments[0]).total_seconds() for moment in moments]


def after_an_outage(trigger, hours, **options):
    instance = register(trigger=trigger, **options)
    began = now() - timedelta(hours=hours) + timedelta(seconds=30)
    Trigger.objects.update(anchor=began, next_at=began, wake_at=began)
    drain()
    return instance
