"""The tables that members of batches append to. No member locks or updates a row that another needs."""

from django.db import models

from scheduled_actions.engine.models import CODE_LENGTH
from scheduled_actions.engine.schema import ExactCharField, Row
from scheduled_actions.engine.storable import NAME_LENGTH


class BatchTally(Row):
    """What one transaction has added to a batch's counts. The dispatcher sums it into the batch, and deletes it."""

    batch_id = models.BigIntegerField(db_index=True)
    due_at = models.DateTimeField(db_index=True)
    pending = models.BigIntegerField(default=0, help_text="Negative for members that have ended.")
    succeeded = models.BigIntegerField(default=0)
    failed = models.BigIntegerField(default=0)
    cancelled = models.BigIntegerField(default=0)

    class Meta(Row.Meta):
        default_permissions = ()

    def __str__(self) -> str:
        return f"Tally of batch #{self.batch_id}"


class BatchLink(Row):
    """Says that the jobs with this `Job.batch`, which is negative, are members of a batch."""

    key = models.BigIntegerField(db_index=True)
    batch_id = models.BigIntegerField(db_index=True)
    caller = models.IntegerField(help_text="Equal for the batches that one caller was in.")
    has_outsider = models.BooleanField(help_text="A caller that was in no batch wants these jobs too.")

    class Meta(Row.Meta):
        default_permissions = ()

    def __str__(self) -> str:
        return f"Link to batch #{self.batch_id}"


class FailedMember(Row):
    """A member of a batch that failed, expired, timed out or was lost."""

    batch_id = models.BigIntegerField()
    job_id = models.BigIntegerField(help_text="The id that it had in the queue. Of a pull, its receipt's.")
    code = models.CharField(max_length=CODE_LENGTH)
    ref = ExactCharField(max_length=NAME_LENGTH, null=True, help_text="Its execution, poll or sync run.")
    error = models.TextField(help_text="The first line.")
    ended_at = models.DateTimeField(db_index=True)

    class Meta(Row.Meta):
        default_permissions = ("view",)
        indexes = [models.Index(fields=["batch_id", "id"], name="paceline_failed_member_of")]

    def __str__(self) -> str:
        return f"Failed member of batch #{self.batch_id}"
