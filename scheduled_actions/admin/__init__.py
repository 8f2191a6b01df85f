"""The admin's pages. A site with an `AdminSite` of its own calls `register` with it."""

from django.contrib import admin

from scheduled_actions.admin.executions import ExecutionAdmin
from scheduled_actions.admin.instances import ActionInstanceAdmin
from scheduled_actions.admin.overview import OverviewAdmin
from scheduled_actions.models import ActionInstance, Cluster, Execution

__all__ = ["ActionInstanceAdmin", "ExecutionAdmin", "OverviewAdmin", "register"]


def register(site: admin.AdminSite) -> None:
    site.register(Cluster, OverviewAdmin)
    site.register(ActionInstance, ActionInstanceAdmin)
    site.register(Execution, ExecutionAdmin)


register(admin.site)
