"""Habits of sites and systems, each to be added to a cluster's `INSTALLED_APPS`."""

import os
from types import SimpleNamespace

from django.apps import AppConfig
from django.core import checks
from django.db import connection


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


class ReadsOnAReplica:
    """The replica does not even exist, so any read that goes to it fails."""

    def db_for_read(self, model, **hints):
        return "replica" if model._meta.app_label in ("scheduled_actions", "pulling", "workflows") else None

    def db_for_write(self, model, **hints):
        return "default"
