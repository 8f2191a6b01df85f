"""Tasks: plain functions that run later, in a worker. `Backend` offers the same to `django.tasks`."""

from pkgutil import resolve_name
from typing import Any


def __getattr__(name: str) -> Any:
    """Import the backend only for a site that names it: before Django 6.0 it needs the django-tasks package."""
    if name != "Backend":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return resolve_name(f"{__name__}.backend:Backend")
