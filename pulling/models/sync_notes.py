"""What runs note down as they go. It is in tables, so that a run of any size needs the same memory."""

from django.db import models

from scheduled_actions.engine import ExactCharField, Row

ROW_ID_LENGTH = 255


class FetchedPage(Row):
    """A page that a run has asked for, so that it can tell a loop."""

    run_id = models.BigIntegerField()
    digest = models.BigIntegerField()

    class Meta(Row.Meta):
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["run_id", "digest"], name="paceline_fetched_page")]

    def __str__(self) -> str:
        return f"A page of run #{self.run_id}"


class UnseenRow(Row):
    """A row of the site's whose record has not been met since a full run began."""

    state_id = models.BigIntegerField()
    table_number = models.BigIntegerField()
    row_id = ExactCharField(max_length=ROW_ID_LENGTH)

    class Meta(Row.Meta):
        default_permissions = ()
        indexes = [
            models.Index(fields=["state_id", "id"], name="paceline_unseen_state"),
            models.Index(fields=["row_id", "table_number"], name="paceline_unseen_row"),
        ]

    def __str__(self) -> str:
        return self.row_id
