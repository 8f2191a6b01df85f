"""The rows that hold executions back: pauses, tasks' rates, and the lock on tasks' keys."""

from django.db import models

from scheduled_actions.engine import ExactCharField, ExactJSONField, Row, storable


class PausedQueue(Row):
    """While this row exists, no execution of the queue is claimed."""

    name = ExactCharField(max_length=storable.NAME_LENGTH, unique=True)

    class Meta(Row.Meta):
        default_permissions = ()

    def __str__(self) -> str:
        return self.name


class TaskRate(Row):
    """The starts that have been booked under one task's `rate`."""

    task = ExactCharField(max_length=storable.PATH_LENGTH, unique=True)
    rate = ExactJSONField(default=list, help_text="As a worker last read it from the code.")
    next_slot = models.FloatField(default=0)
    buckets = ExactJSONField(default=dict)
    wake_at = models.DateTimeField(null=True, help_text="When to let its next held job go.")

    class Meta(Row.Meta):
        default_permissions = ()

    def __str__(self) -> str:
        return self.task


class KeyLock(Row):
    """One row. Whoever has it locked may admit tasks that have a key."""

    class Meta(Row.Meta):
        default_permissions = ()

    def __str__(self) -> str:
        return "The lock on tasks' keys"
