from django.db import models

from scheduled_actions.engine import ExactJSONField, Row


class Validator(Row):
    """The ETag and Last-Modified of the last response handled for one request, whose identity is the `id`."""

    headers = ExactJSONField(help_text="As they are sent: If-None-Match and If-Modified-Since.")
    source = models.BigIntegerField(
        null=True, help_text="A digest of the URL that gave them, after redirects. Null stands for the request's own."
    )
    account_id = models.BigIntegerField(null=True, db_index=True, help_text="Of its `AccountState`, if it has one.")
    stored_at = models.DateTimeField(db_index=True)

    class Meta(Row.Meta):
        default_permissions = ()

    def __str__(self) -> str:
        return str(self.headers)
