from django.db import migrations, models

import scheduled_actions.engine.schema


class Migration(migrations.Migration):
    dependencies = [
        ("workflows", "0001_initial"),
    ]

    operations = [
        # What is renamed keeps its name in the database, so that web processes work on until they are restarted.
        migrations.AlterModelTable(
            name="gate",
            table="workflows_gate",
        ),
        migrations.RenameModel(
            old_name="Gate",
            new_name="MatchingLock",
        ),
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.RemoveIndex(
                    model_name="timelineentry",
                    name="paceline_timeline_of",
                ),
                migrations.RenameField(
                    model_name="timelineentry",
                    old_name="turn",
                    new_name="version",
                ),
                migrations.RenameField(
                    model_name="wait",
                    old_name="turn",
                    new_name="version",
                ),
                migrations.RenameField(
                    model_name="workunit",
                    old_name="turn",
                    new_name="version",
                ),
                migrations.AlterField(
                    model_name="timelineentry",
                    name="version",
                    field=models.BigIntegerField(db_column="turn"),
                ),
                migrations.AlterField(
                    model_name="wait",
                    name="version",
                    field=models.BigIntegerField(db_column="turn"),
                ),
                migrations.AlterField(
                    model_name="workunit",
                    name="version",
                    field=models.BigIntegerField(
                        db_column="turn",
                        default=0,
                        help_text="Counts its changes. A step's result is refused if the unit has changed since the "
                        "step was queued.",
                    ),
                ),
                migrations.AddIndex(
                    model_name="timelineentry",
                    index=models.Index(fields=["unit", "version"], name="paceline_timeline_of"),
                ),
                migrations.AlterModelOptions(
                    name="timelineentry",
                    options={
                        "base_manager_name": "objects",
                        "default_permissions": (),
                        "ordering": ["version"],
                        "verbose_name_plural": "timeline entries",
                    },
                ),
            ],
        ),
        scheduled_actions.engine.schema.AlterToExactJSON(
            model_name="queuedevent",
            name="data",
            field=scheduled_actions.engine.schema.ExactJSONField(
                help_text="It may hold secrets: mask it for show.", null=True
            ),
        ),
        scheduled_actions.engine.schema.AlterToExactJSON(
            model_name="timelineentry",
            name="received",
            field=scheduled_actions.engine.schema.ExactJSONField(
                help_text="See `event`. It may hold secrets: mask it for show.", null=True
            ),
        ),
        scheduled_actions.engine.schema.AlterToExactJSON(
            model_name="workunit",
            name="branches",
            field=scheduled_actions.engine.schema.ExactJSONField(default=list, help_text="See `waits`."),
        ),
        scheduled_actions.engine.schema.AlterToExactJSON(
            model_name="workunit",
            name="received",
            field=scheduled_actions.engine.schema.ExactJSONField(help_text="See `event`.", null=True),
        ),
        scheduled_actions.engine.schema.AlterToExactJSON(
            model_name="workunit",
            name="state",
            field=scheduled_actions.engine.schema.ExactJSONField(
                default=dict, help_text="Its fields. They may hold secrets: mask them for show."
            ),
        ),
        migrations.AlterModelOptions(
            name="workunit",
            options={
                "base_manager_name": "objects",
                "default_permissions": ("view",),
                "permissions": [
                    ("cancel_workunit", "Can cancel work unit"),
                    ("retry_workunit", "Can retry work unit"),
                    ("restart_workunit", "Can restart work unit"),
                ],
            },
        ),
        migrations.AlterField(
            model_name="timelineentry",
            name="outcome",
            field=models.CharField(
                choices=[
                    ("paused", "Paused"),
                    ("completed", "Completed"),
                    ("retrying", "Failed, to be tried again"),
                    ("failed", "Failed"),
                    ("cancelled", "Cancelled"),
                    ("retried", "Retried"),
                    ("restarted", "Restarted"),
                ],
                max_length=10,
            ),
        ),
        migrations.AddField(
            model_name="queuedevent",
            name="sent_by",
            field=models.TextField(db_default="", default="", help_text="Who sent it, if that was done by hand."),
        ),
    ]
