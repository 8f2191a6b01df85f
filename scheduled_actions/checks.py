"""System checks. Each hint is the setting to paste."""

import os
import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from django.apps import apps
from django.conf import settings
from django.core.checks import CheckMessage, Error
from django.db import DEFAULT_DB_ALIAS, router
from django.utils.module_loading import import_string

from scheduled_actions import conf
from scheduled_actions.engine import lanes

BROKER = "scheduled_actions.broker.Broker"
APPS = ["logging_json", "scheduled_actions", "pulling", "workflows", "django_q"]
SQLITE_OPTIONS = {"transaction_mode": "IMMEDIATE", "timeout": 20, "init_command": "PRAGMA journal_mode=WAL;"}


def check_all(**_: Any) -> list[CheckMessage]:
    return [*_apps(), *_clusters(), *_sqlite(), *_settings(), *_routing(), *_time_zones()]


def _error(number: int, message: str, hint: str) -> Error:
    return Error(message, hint=hint.replace("'", '"'), id=f"scheduled_actions.E{number:03}")


def _apps() -> Iterator[Error]:
    names = [config.name for config in apps.get_app_configs()]
    wanted = [name for name in APPS if name in names or name in ("logging_json", "django_q")]
    hint = f"INSTALLED_APPS += {wanted}"
    if missing := [name for name in wanted if name not in names]:
        yield _error(1, f"scheduled_actions needs {' and '.join(missing)} in INSTALLED_APPS.", hint)
    elif names.index("django_q") < names.index("scheduled_actions"):
        yield _error(1, "scheduled_actions must come before django_q in INSTALLED_APPS, to extend qcluster.", hint)


def _clusters() -> Iterator[Error]:
    main = getattr(settings, "Q_CLUSTER", {})
    clusters = {"Q_CLUSTER": main}
    for name, changes in main.get("ALT_CLUSTERS", {}).items():
        clusters[f'Q_CLUSTER["ALT_CLUSTERS"]["{name}"]'] = main | changes
    ours = {name: cluster for name, cluster in clusters.items() if _is_our_broker(cluster.get("broker_class"))}
    if not ours:
        setting = {"broker_class": BROKER, "orm": DEFAULT_DB_ALIAS, "workers": 6, "timeout": 60, "retry": 90}
        yield _error(2, "No django-q2 cluster uses Paceline's broker, so nothing would run.", f"Q_CLUSTER = {setting}")
    least = lanes.reserved_workers() + 1
    for name, cluster in ours.items():
        if cluster.get("orm") != DEFAULT_DB_ALIAS:
            yield _error(2, "Paceline's broker works on the default database.", f'{name}["orm"] = "default"')
        if (workers := cluster.get("workers") or os.cpu_count() or 1) < least:
            message = f"{workers} workers are too few: {least - 1} are kept from long actions, which need one more."
            yield _error(3, message, f'{name}["workers"] = {max(least, 6)}')


def _is_our_broker(path: str | None) -> bool:
    try:
        return path == BROKER or (path is not None and issubclass(import_string(path), import_string(BROKER)))
    except (ImportError, TypeError):
        return False


def _sqlite() -> Iterator[Error]:
    database: Any = settings.DATABASES.get(DEFAULT_DB_ALIAS, {})
    if "sqlite" not in database.get("ENGINE", "") or re.search(":memory:|mode=memory", str(database.get("NAME"))):
        return
    options = database.get("OPTIONS", {})
    immediate = str(options.get("transaction_mode")).upper() in ("IMMEDIATE", "EXCLUSIVE")
    if not (immediate and re.search(r"journal_mode\W+wal", options.get("init_command", ""), re.IGNORECASE)):
        message = 'SQLite needs WAL and IMMEDIATE transactions, or writers fail with "database is locked".'
        yield _error(4, message, f'DATABASES["default"]["OPTIONS"] = {SQLITE_OPTIONS}')


def _settings() -> Iterator[Error]:
    given = getattr(settings, "PACELINE", {})
    if not isinstance(given, dict):
        yield _error(5, "PACELINE must be a dict.", "PACELINE = {}")
        return
    accepted, problems = {}, []
    for key, value in given.items():
        try:
            conf.clean(key, value)
            accepted[key] = "..." if key == "MONITORING_TOKEN" else value
        except ValueError as error:
            problems.append(str(error))
    for problem in problems:
        yield _error(5, problem, f"PACELINE = {accepted}  # Its keys: {', '.join(conf.TYPES)}")


def _routing() -> Iterator[Error]:
    ours = (model for model in apps.get_models() if model._meta.app_label in APPS[1:-1])
    if moved := sorted({model._meta.app_label for model in ours if router.db_for_write(model) != DEFAULT_DB_ALIAS}):
        yield _error(
            6,
            f"A router sends {', '.join(moved)} to a second database. A handler's or a step's writes could then no "
            "longer commit once, together with its success, and a rollback would not take back a call.",
            f'In db_for_write and allow_migrate: if model._meta.app_label in {moved}: return "default"',
        )


def _time_zones() -> Iterator[Error]:
    if not settings.USE_TZ:
        message = "With USE_TZ = False, stored times repeat an hour each autumn: slots would fire twice or be skipped."
        yield _error(7, message, "USE_TZ = True")
    database: Any = settings.DATABASES.get(DEFAULT_DB_ALIAS, {})
    if (zone := database.get("TIME_ZONE")) and "postg" not in database.get("ENGINE", "") and _changes_its_clocks(zone):
        message = f"This database stores local times, and {zone} repeats an hour: slots would fire twice."
        yield _error(7, message, 'DATABASES["default"]["TIME_ZONE"] = None  # TIME_ZONE itself may be any zone.')


def _changes_its_clocks(zone: str) -> bool:
    today = datetime.now(ZoneInfo(zone))
    return len({(today + timedelta(weeks=weeks)).utcoffset() for weeks in range(53)}) > 1
