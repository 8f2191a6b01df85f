"""Habits of sites and systems, each to be added to a cluster's `INSTALLED_APPS`."""

import os
import sys
from types import SimpleNamespace

from django.apps import AppConfig
from django.core import checks
from django.db import connection
from django.db.backends.signals import connection_created

from tests.site.marks import mark


class QueriesBeforeTheFork(AppConfig):
    name = "tests.sites"

    def ready(self):
        @checks.register
        def query(**_):
            connection.cursor().execute("SELECT 1")
            return []


class NotLinux(AppConfig):
    name = "tests.sites"

    def ready(self):
        from scheduled_actions.engine.cluster import processes

        def no_proc(path):
            raise FileNotFoundError(path)

        vars(os).pop("memfd_create", None)
        processes.sys, processes.Path, processes.ctypes = SimpleNamespace(platform="darwin"), no_proc, None


class ServerOnWindows(AppConfig):
    """There PostgreSQL refuses any `client_connection_check_interval`, as it refuses a negative one anywhere."""

    name = "tests.sites"

    def ready(self):
        def refuse(execute, text, *rest):
            return execute(text.replace("check_interval = ", "check_interval = -"), *rest)

        connection_created.connect(lambda connection, **_: connection.execute_wrappers.append(refuse), weak=False)


class WatchesDjangoQ(AppConfig):
    name = "tests.sites"

    def ready(self):
        from django_q import conf, signals

        conf.error_reporter = SimpleNamespace(report=lambda: mark("reported", error=str(sys.exception())))
        signals.post_execute.connect(lambda task, **_: mark("post_execute", task=task["name"]), weak=False)


class UntidyWorkers(AppConfig):
    """Before its first shift, each worker leaves behind what one of the site's tasks might."""

    name = "tests.sites"

    def ready(self):
        import sentry_sdk
        from django_q.signals import post_spawn

        from tests.site.trouble import leave_things_behind

        sentry_sdk.set_tag("site", "tests")
        post_spawn.connect(lambda **_: leave_things_behind(), weak=False)


class ReadsOnAReplica:
    """The replica does not even exist, so any read that goes to it fails."""

    def db_for_read(self, model, **hints):
        return "replica" if model._meta.app_label in ("scheduled_actions", "pulling", "workflows") else None

    def db_for_write(self, model, **hints):
        return "default"


class Watched(AppConfig):
    """Sentry, OpenTelemetry and an error reporter. The first two send nothing until they are flushed."""

    name = "tests.sites"

    def ready(self):
        from tests.site import failing  # noqa: F401
        from tests.sites import watchers

        watchers.set_up()
