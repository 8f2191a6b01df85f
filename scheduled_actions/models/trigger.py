from collections.abc import Sequence
from typing import Self

from django.db import models

from scheduled_actions.engine import Recurrence
from scheduled_actions.triggers import Due


class Trigger(Recurrence):
    """When an instance fires next. `definition` is the `CronTrigger`, `IntervalTrigger` or `OnceTrigger` itself."""

    instance = models.OneToOneField("ActionInstance", models.CASCADE, related_name="trigger")

    class Meta(Recurrence.Meta):
        default_permissions = ("view",)

    def __str__(self) -> str:
        return self.describe()

    @classmethod
    def fire(cls, firings: Sequence[tuple[Self, Due]]) -> None:
        from scheduled_actions.running import enqueuing

        enqueuing.fire(firings)
