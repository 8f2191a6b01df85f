"""Writes what a person did to the admin's history."""

from typing import Any

from django.apps import apps
from django.db.models import Model

ADDED, CHANGED, DELETED = 1, 2, 3  # The admin's flags, which cannot be imported where it is not installed.


def record(user: Any, model: type[Model], pk: object, title: object, message: str, flag: int = CHANGED) -> None:
    if not apps.is_installed("django.contrib.admin") or user.pk is None:
        return
    types: Any = apps.get_model("contenttypes.ContentType").objects
    apps.get_model("admin.LogEntry").objects.create(
        user_id=user.pk,
        content_type=types.get_for_model(model, for_concrete_model=False),
        object_id=None if pk is None else str(pk),
        object_repr=str(title)[:200],
        action_flag=flag,
        change_message=message,
    )
