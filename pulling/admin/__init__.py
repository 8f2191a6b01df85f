"""The admin's pages. A site with an `AdminSite` of its own calls `register` with it."""

from django.contrib import admin

from pulling.admin.feeds import FeedAdmin
from pulling.admin.history import PullAdmin
from pulling.admin.polls import PollAdmin
from pulling.admin.providers import ProviderAdmin
from pulling.admin.queue import QueuedPullAdmin
from pulling.admin.schedules import ScheduledPullAdmin
from pulling.models import FeedState, PollState, ProviderState, Pull, QueuedPull, ScheduledPull

__all__ = ["FeedAdmin", "PollAdmin", "ProviderAdmin", "PullAdmin", "QueuedPullAdmin", "ScheduledPullAdmin", "register"]


def register(site: admin.AdminSite) -> None:
    site.register(ProviderState, ProviderAdmin)
    site.register(FeedState, FeedAdmin)
    site.register(ScheduledPull, ScheduledPullAdmin)
    site.register(QueuedPull, QueuedPullAdmin)
    site.register(Pull, PullAdmin)
    site.register(PollState, PollAdmin)


register(admin.site)
