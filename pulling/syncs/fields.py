"""What follows from a model's field alone."""

from typing import Any

from django.utils import timezone


class Refused(ValueError):
    """A record cannot be stored. The message is the whole cause."""


def stored_as(field: Any) -> Any:
    """Return the field whose type a column has: for a foreign key, the one that it points to."""
    return stored_as(field.target_field) if field.is_relation else field


def now_for(field: Any) -> Any:
    now = timezone.localtime()
    return {"DateField": now.date(), "TimeField": now.time()}.get(field.get_internal_type(), now)
