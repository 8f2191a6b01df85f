"""The admin's pages. A site with an `AdminSite` of its own calls `register` with it."""

from django.contrib import admin

from pulling.admin.accounts import AccountAdmin
from pulling.admin.feeds import FeedAdmin
from pulling.admin.history import PullAdmin
from pulling.admin.polls import PollAdmin
from pulling.admin.providers import ProviderAdmin
from pulling.admin.queue import QueuedPullAdmin
from pulling.admin.rejections import RejectedRecordAdmin
from pulling.admin.runs import SyncRunAdmin
from pulling.admin.schedules import ScheduledPullAdmin
from pulling.models import (
    AccountState,
    FeedState,
    PollState,
    ProviderState,
    Pull,
    QueuedPull,
    RejectedRecord,
    ScheduledPull,
    SyncRun,
)

__all__ = [
    "AccountAdmin",
    "FeedAdmin",
    "PollAdmin",
    "ProviderAdmin",
    "PullAdmin",
    "QueuedPullAdmin",
    "RejectedRecordAdmin",
    "ScheduledPullAdmin",
    "SyncRunAdmin",
    "register",
]


def register(site: admin.AdminSite) -> None:
    site.register(ProviderState, ProviderAdmin)
    site.register(AccountState, AccountAdmin)
    site.register(FeedState, FeedAdmin)
    site.register(ScheduledPull, ScheduledPullAdmin)
    site.register(QueuedPull, QueuedPullAdmin)
    site.register(Pull, PullAdmin)
    site.register(PollState, PollAdmin)
    site.register(SyncRun, SyncRunAdmin)
    site.register(RejectedRecord, RejectedRecordAdmin)


register(admin.site)
