from django.db import models

from scheduled_actions.engine.schema import Row


class Validator(Row):
    """The ETag and Last-Modified of the last response handled for one request, whose identity is the `id`."""

    headers = models.JSONField(help_text="As they are sent: If-None-Match and If-Modified-Since.")
    stored_at = models.DateTimeField(db_index=True)

    class Meta(Row.Meta):
        default_permissions = ()

    def __str__(self) -> str:
        return str(self.headers)
