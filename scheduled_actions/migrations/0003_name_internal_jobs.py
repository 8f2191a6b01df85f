"""Internal jobs were stored under their functions' dotted paths. Give the stored ones their names."""

from typing import Any

from django.db import migrations

NAMES = {
    "pulling.running.freshness.announce": "announce-feed-freshness",
    "scheduled_actions.history.delete_history": "delete-action-history",
    "scheduled_actions.running.health.send_mail": "send-action-mail",
    "workflows.running.awaited.abandon_when_free": "cancel-abandoned-work",
    "workflows.running.notices.send": "send-workflow-signal",
}


def rename(apps: Any, alias: str, names: dict[str, str]) -> None:
    jobs = apps.get_model("scheduled_actions", "Job").objects.using(alias).filter(lane="chores")
    missing = apps.get_model("scheduled_actions", "MissingCode").objects.using(alias)
    for old, new in names.items():
        jobs.filter(code=old).update(code=new)
        missing.filter(code=old).update(code=new)


def to_names(apps: Any, schema_editor: Any) -> None:
    rename(apps, schema_editor.connection.alias, NAMES)


def to_paths(apps: Any, schema_editor: Any) -> None:
    rename(apps, schema_editor.connection.alias, {name: path for path, name in NAMES.items()})


class Migration(migrations.Migration):
    dependencies = [("scheduled_actions", "0002_tasks_and_batches")]

    operations = [migrations.RunPython(to_names, to_paths, hints={"model_name": "job"})]
