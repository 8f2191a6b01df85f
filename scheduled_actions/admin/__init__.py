"""The admin's pages. A site with an `AdminSite` of its own calls `register` with it."""

from django.contrib import admin

from scheduled_actions.admin.batches import BatchAdmin, FailedMemberAdmin
from scheduled_actions.admin.executions import ExecutionAdmin
from scheduled_actions.admin.index import put_overview_first
from scheduled_actions.admin.instances import ActionInstanceAdmin
from scheduled_actions.admin.overview import OverviewAdmin
from scheduled_actions.models import ActionInstance, Batch, Cluster, Execution, FailedMember

__all__ = ["ActionInstanceAdmin", "BatchAdmin", "ExecutionAdmin", "FailedMemberAdmin", "OverviewAdmin", "register"]


def register(site: admin.AdminSite) -> None:
    site.register(Cluster, OverviewAdmin)
    site.register(ActionInstance, ActionInstanceAdmin)
    site.register(Execution, ExecutionAdmin)
    site.register(Batch, BatchAdmin)
    site.register(FailedMember, FailedMemberAdmin)
    put_overview_first(site)


register(admin.site)
