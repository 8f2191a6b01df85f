"""Sends the signals by which the site hears of its work."""

import logging
from functools import partial
from typing import Any

from django.dispatch import Signal

from logging_json import Logger
from scheduled_actions.engine.execution import failures
from scheduled_actions.engine.execution.reporting import report_failure
from scheduled_actions.engine.execution.shift import call, current_shift

log = Logger(__name__)


def send_signal(signal: Signal, sender: Any, /, **named: Any) -> None:
    """Call every receiver, whatever the others raise. One that meets a shortage is called again, and no other is."""
    for receiver, answer in signal.send_robust(sender, **named):
        if isinstance(answer, Exception) and failures.is_shortage(answer):
            shift = current_shift.get()
            shift.recover(answer, 1)
            try:
                shift.repeat_after_shortage(partial(call, receiver, signal=signal, sender=sender, **named))
            except Exception as error:
                report_failure(None, error)
                log.event("hook.failed", "A signal's receiver failed", level=logging.ERROR, exc_info=error)
