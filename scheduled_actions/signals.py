"""Signals, all sent in a worker. A receiver that raises is logged, and changes nothing."""

from django.dispatch import Signal

cluster_started = Signal()  # After a starting cluster has synced the schedules declared in code.

# The sender is the action's class; each has `context`.
execution_started = Signal()
execution_completed = Signal()
execution_cancelled = Signal()
execution_failed = Signal()  # With `error`: failed, timed out or lost, with no try left.
execution_retrying = Signal()  # With `error`: a try ended badly, and another is queued.
