from django.db import models

from scheduled_actions.engine import ExactJSONField, Row


class SentForm(Row):
    """A form of the admin that has been sent, kept so that sending it again does nothing."""

    digest = models.BigIntegerField(unique=True, help_text="Of its sender, address, token and fields.")
    sent_at = models.DateTimeField(db_index=True)
    led_to = models.TextField(default="", help_text="The address that its answer led to. Empty until it has one.")
    messages = ExactJSONField(default=list, help_text="What its answer said: the level and the HTML of each message.")

    class Meta(Row.Meta):
        default_permissions = ()

    def __str__(self) -> str:
        return f"Sent form #{self.pk}"
