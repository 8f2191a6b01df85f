from django.db import models

from scheduled_actions.engine import ExactCharField, Row, storable

MINUTE, HOUR = 60, 3600
OUTCOMES = ("succeeded", "failed", "retried", "throttled")
SUMS = (*OUTCOMES, "cost", "answered", "seconds")
AMOUNTS = (*SUMS, "slowest")
ANY_QUEUE = ""


class Traffic(Row):
    """The requests of one feed in one minute or hour, for charts. Rows with equal keys add up.

    A request counts under its pull's queue, under `ANY_QUEUE`, and under `provider#` if it has an account. So no
    chart reads more rows for there being more accounts or origins.
    """

    queue = ExactCharField(max_length=storable.PATH_LENGTH + 1 + storable.NAME_LENGTH)
    feed = ExactCharField(max_length=storable.PATH_LENGTH)
    start = models.BigIntegerField(help_text="In seconds since the epoch.")
    width = models.IntegerField(help_text="In seconds.")
    succeeded = models.BigIntegerField()
    failed = models.BigIntegerField()
    retried = models.BigIntegerField()
    throttled = models.BigIntegerField()
    cost = models.FloatField()
    answered = models.BigIntegerField()
    seconds = models.FloatField(help_text="What the answered requests took, in all.")
    slowest = models.FloatField()

    class Meta(Row.Meta):
        default_permissions = ()
        indexes = [
            models.Index(fields=["queue", "start"], name="paceline_traffic_queue"),
            models.Index(fields=["width", "start"], name="paceline_traffic_age"),
        ]

    def __str__(self) -> str:
        return f"{self.feed} at {self.start}"
