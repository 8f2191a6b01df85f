from django.core.mail.backends.base import BaseEmailBackend

from scheduled_actions import ExecutionListener, IntervalTrigger, action

from .models import perform


@action
def work(context):
    context.log.info("working")
    return perform(context.parameters["name"])


@action(trigger=IntervalTrigger("45m"))
def declared(context):
    perform("declared action")


class Listener(ExecutionListener):
    def on_error(self, context, error):
        perform(f"listener of a {context.execution.status} action")


def is_our_error(error):
    return isinstance(error, RuntimeError)


class MailBackend(BaseEmailBackend):
    def send_messages(self, messages):
        return len([perform(f"{message.to[0].partition('@')[0]} mail") for message in messages])
