"""Puts the overview first on the admin's index and in its sidebar, which Django sorts by name."""

from functools import partial
from typing import Any

from django.contrib.admin import AdminSite
from django.http import HttpRequest

from scheduled_actions.models import Cluster


def put_overview_first(site: AdminSite) -> None:
    """A site whose class has a `get_app_list` of its own keeps its order."""
    if site.__class__.get_app_list is AdminSite.get_app_list:  # `type` would give the default site's lazy wrapper.
        site.get_app_list = partial(_app_list, site.get_app_list)  # type: ignore[method-assign]


def _app_list(original: Any, request: HttpRequest, app_label: str | None = None) -> list[Any]:
    apps = original(request, app_label)
    for app in apps:
        app["models"].sort(key=lambda each: each["model"] is not Cluster)
    return sorted(apps, key=lambda app: app["models"][0]["model"] is not Cluster)
