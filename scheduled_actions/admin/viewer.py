"""Who the page is being drawn for. A list's cells are not given the request, and their links depend on it."""

from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from typing import Any, NamedTuple

from django.contrib.admin import AdminSite
from django.core.signals import request_finished
from django.db.models import Model
from django.dispatch import receiver
from django.http import HttpRequest


class Viewer(NamedTuple):
    site: AdminSite
    request: HttpRequest

    def may_view(self, model: type[Model]) -> bool:
        site, request = self
        return site.is_registered(model) and site.get_model_admin(model).has_view_or_change_permission(request)


viewer: ContextVar[Viewer | None] = ContextVar("paceline_viewer", default=None)


def noting_viewer(site: AdminSite, view: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a view. Its template is rendered after it returns, so the viewer stays until the request ends."""

    @wraps(view)
    def note(request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
        viewer.set(Viewer(site, request))
        return view(request, *args, **kwargs)

    return note


@receiver(request_finished)
def _forget(**_: Any) -> None:
    viewer.set(None)
