import time

from scheduled_actions import ExecutionListener, action
from tests.chaos.site.witness import tell


def subject(context):
    return context.parameters["kind"], context.parameters["number"]


@action
def errand(context):
    tell(*subject(context), f"try-{context.attempt}")
    time.sleep(context.parameters.get("seconds", 0) if context.attempt == 1 else 0)
    return context.attempt


@action
def chime(context):
    tell("slot", slot_number(context.scheduled_for), "try-1")
    return 1


def slot_number(moment):
    return round(moment.timestamp() * 1000)


class Heard(ExecutionListener):
    def on_complete(self, context):
        tell(*subject(context), "heard")

    def on_error(self, context, error):
        tell(*subject(context), "heard")
