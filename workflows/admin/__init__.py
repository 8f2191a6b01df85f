"""The admin's pages. A site with an `AdminSite` of its own calls `register` with it."""

from django.contrib import admin

from workflows.admin.events import QueuedEventAdmin
from workflows.admin.units import WorkUnitAdmin
from workflows.models import QueuedEvent, WorkUnit

__all__ = ["QueuedEventAdmin", "WorkUnitAdmin", "register"]


def register(site: admin.AdminSite) -> None:
    site.register(WorkUnit, WorkUnitAdmin)
    site.register(QueuedEvent, QueuedEventAdmin)


register(admin.site)
