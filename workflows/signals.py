"""Signals, all sent in a worker after the commit. A receiver that raises is logged, and changes nothing."""

from django.dispatch import Signal

# The sender is `Event`; each has `event`.
event_sent = Signal()  # Once for each event, whether it woke a unit, was queued or was dropped.
event_expired = Signal()  # A queued event was not taken in time.

# The sender is the unit's class; each has `unit` as it is now, and the `step` and `error` of the change.
unit_started = Signal()
unit_paused = Signal()
unit_resumed = Signal()
unit_retrying = Signal()  # A step is to be tried again, by the class's rule or by `retry()`.
unit_completed = Signal()
unit_failed = Signal()
unit_cancelled = Signal()
