from django.db import models

from scheduled_actions.engine import ExactCharField, Job, Row, SparseIndex


class ResponsePart(Row):
    job_id = models.BigIntegerField(db_index=True)
    part = models.IntegerField(help_text="Part 0 has the status and the headers, and the rest have the body.")
    data = models.TextField(help_text="Compressed, then encrypted.")

    class Meta(Row.Meta):
        abstract = True
        default_permissions = ()

    def __str__(self) -> str:
        return f"Part {self.part} of the response to job #{self.job_id}"


class StoredResponse(ResponsePart):
    """A part of a response that is yet to be handled. The rows are pruned once their job has ended."""


class KeptResponse(ResponsePart):
    """A part of a response that can be replayed. Its `Pull` has the same `job_id`.

    There is no foreign key, which would stop a release that knows no kept responses from pruning its history.
    """

    kept_until = models.DateTimeField(db_index=True)
    account_queue = ExactCharField(max_length=Job._meta.get_field("queue").max_length, null=True)

    class Meta(ResponsePart.Meta):
        indexes = [SparseIndex(fields=["account_queue"], name="paceline_kept_account")]
