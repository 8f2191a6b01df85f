"""Work that meets locks, shortages and stuck neighbours."""

import decimal
import errno
import os
import signal
from dataclasses import dataclass

from django.db import transaction
from django.utils import timezone, translation

from scheduled_actions import action
from tests.site.marks import hold, mark, marks
from tests.site.models import Write
from workflows import Work

CLEAN = ["en-us", "UTC", 28, None]  # What `leave_things_behind` finds if nothing was left.


def write(name, after=None):
    mark("writing", what=name)
    if after:
        hold(after)
    Write.objects.create(name=name)
    return {"ready": True}


@action
def writer(context):
    write("action", **context.parameters)


@action
def in_a_transaction(context):
    with transaction.atomic():
        Write.objects.create(name="first")
        write("second", after="outage")


@dataclass
class Writing(Work):
    after: str | None = None

    def start(self):
        write("step", self.after)


def fill_the_disk(name, times):
    mark(name)
    if len(marks(name)) <= times:
        raise OSError(errno.ENOSPC, "No space left on device")
    return {"ready": True}


def short_callback(result):
    fill_the_disk("callback", 15)


@dataclass
class Short(Work):
    def start(self):
        fill_the_disk("step", 15)


def commit_with_a_failing_hook(name):
    Write.objects.create(name=name)
    transaction.on_commit(lambda: 1 / 0)
    transaction.on_commit(lambda: mark("later hook"))


def hooked_callback(result):
    commit_with_a_failing_hook("callback")


@dataclass
class Hooked(Work):
    def start(self):
        commit_with_a_failing_hook("step")


@dataclass
class KillsItsCluster(Work):
    def start(self):
        mark("killing")
        os.killpg(0, signal.SIGKILL)


def leave_things_behind(*_):
    import sentry_sdk

    user = sentry_sdk.get_isolation_scope().apply_to_event({}, {}).get("user")
    zone = timezone.get_current_timezone_name()
    mark("untidy", found=[translation.get_language(), zone, decimal.getcontext().prec, user])
    translation.activate("nl")
    timezone.activate("Asia/Tokyo")
    decimal.getcontext().prec = 3
    sentry_sdk.set_user({"id": "ann"})
    return {"ready": True}


@action
def untidy(context):
    leave_things_behind()


@dataclass
class Untidy(Work):
    def start(self):
        leave_things_behind()
