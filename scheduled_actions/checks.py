"""System checks. Each hint is the setting to paste."""

import os
import re
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from django.apps import apps
from django.conf import settings
from django.core.checks import CheckMessage, Error
from django.db import DEFAULT_DB_ALIAS, router
from django.db.models import Model
from django.utils.module_loading import import_string

from scheduled_actions import conf, defaults
from scheduled_actions.defaults import BROKER, SQLITE_OPTIONS
from scheduled_actions.engine import db, lanes

APPS = ["logging_json", "scheduled_actions", "pulling", "workflows", "django_q"]


def check_all(**_: Any) -> list[CheckMessage]:
    return [*_apps(), *_clusters(), *_sqlite(), *_settings(), *_routing(), *_time_zones()]


def check_database(databases: Sequence[str] | None = None, **_: Any) -> list[CheckMessage]:
    """Django lets only `migrate` and `check --database` run a check that makes queries."""
    if DEFAULT_DB_ALIAS not in (databases or ()):
        return []
    if not (narrow := db.backend().narrow_character_sets([model._meta.db_table for model in _our_models()])):
        return []
    message = f"The database, a table or the connection uses {' and '.join(sorted(narrow))}, so an emoji would raise."
    hint = (
        "ALTER DATABASE CHARACTER SET utf8mb4; then, for each text column of Paceline's that has another, "
        'ALTER TABLE ... MODIFY ... CHARACTER SET utf8mb4. Leave "charset" out of DATABASES["default"]["OPTIONS"].'
    )
    return [Error(message, hint=hint, id="scheduled_actions.E010")]


def _our_models() -> list[type[Model]]:
    return [model for model in apps.get_models() if model._meta.app_label in APPS[1:-1]]


def _error(number: int, message: str, hint: str) -> Error:
    return Error(message, hint=hint.replace("'", '"'), id=f"scheduled_actions.E{number:03}")


def _apps() -> Iterator[Error]:
    if missing := [name for name in ("logging_json", "django_q") if not apps.is_installed(name)]:
        message = f"scheduled_actions needs {' and '.join(missing)} in INSTALLED_APPS."
        yield _error(1, message, f"INSTALLED_APPS += {missing}")


def _clusters() -> Iterator[Error]:
    main = getattr(settings, "Q_CLUSTER", {})
    clusters = {"Q_CLUSTER": main}
    for name, changes in main.get("ALT_CLUSTERS", {}).items():
        clusters[f'Q_CLUSTER["ALT_CLUSTERS"]["{name}"]'] = main | changes
    ours = {name: cluster for name, cluster in clusters.items() if _is_our_broker(cluster.get("broker_class"))}
    if not ours:
        yield _no_cluster(main)
    least = lanes.reserved_workers() + 1
    for name, cluster in ours.items():
        if cluster.get("orm") != DEFAULT_DB_ALIAS:
            yield _error(2, "Paceline's broker works on the default database.", f'{name}["orm"] = "default"')
        if (workers := cluster.get("workers") or os.cpu_count() or 1) < least:
            message = f"{workers} workers are too few: {least - 1} are kept from long actions, which need one more."
            yield _error(3, message, f'{name}["workers"] = {max(least, 6)}')


def _no_cluster(main: dict[str, Any]) -> Error:
    """Each hint keeps what the site has set, and its own tasks where they are."""
    message = "No django-q2 cluster uses Paceline's broker, so nothing would run."
    if main.get("orm") == DEFAULT_DB_ALIAS and not any(map(main.get, ("broker_class", "iron_mq", "sqs"))):
        return _error(2, message, f'Q_CLUSTER["broker_class"] = "{BROKER}"  # Your own tasks stay in their table.')
    if defaults.names_a_broker(main) or "ALT_CLUSTERS" in main:
        hint = f'Q_CLUSTER.setdefault("ALT_CLUSTERS", {{}})["paceline"] = {defaults.CLUSTER}'
        return _error(2, message, f"{hint}  # Start it with Q_CLUSTER_NAME=paceline, beside your own.")
    message += (
        " The redis package is installed, so your own django-q2 tasks may be queued on a local Redis."
        ' If they are, set "redis": {} in Q_CLUSTER and check again. If not, add the line below.'
    )
    return _error(2, message, f"Q_CLUSTER {'|=' if main else '='} {defaults.lacking_in_cluster(main)}")


def _is_our_broker(path: str | None) -> bool:
    try:
        return path == BROKER or (path is not None and issubclass(import_string(path), import_string(BROKER)))
    except (ImportError, TypeError):
        return False


def _sqlite() -> Iterator[Error]:
    if not (database := defaults.sqlite_file()):
        return
    options, changes = database.get("OPTIONS", {}), {}
    if str(options.get("transaction_mode")).upper() not in ("IMMEDIATE", "EXCLUSIVE"):
        changes["transaction_mode"] = SQLITE_OPTIONS["transaction_mode"]
    if not re.search(r"journal_mode\W+wal", commands := options.get("init_command", ""), re.IGNORECASE):
        changes["init_command"] = f"{commands.rstrip('; ')}; {SQLITE_OPTIONS['init_command']}".lstrip("; ")
    if changes:
        message = 'SQLite needs WAL and IMMEDIATE transactions, or writers fail with "database is locked".'
        yield Error(message, hint=f'DATABASES["default"]["OPTIONS"] |= {changes}', id="scheduled_actions.E004")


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
    ours = _our_models()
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
