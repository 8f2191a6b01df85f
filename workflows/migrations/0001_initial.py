import django.db.models.deletion
from django.db import migrations, models

import scheduled_actions.engine.schema


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Gate",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="EventId",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("value", scheduled_actions.engine.schema.ExactCharField(max_length=200)),
                ("seen_at", models.DateTimeField(db_index=True)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
                "constraints": [models.UniqueConstraint(fields=("value",), name="paceline_event_id")],
            },
        ),
        migrations.CreateModel(
            name="QueuedEvent",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("type", scheduled_actions.engine.schema.ExactCharField(max_length=200)),
                ("key", scheduled_actions.engine.schema.ExactCharField(max_length=200, null=True)),
                ("data", models.JSONField(help_text="It may hold secrets: mask it for show.", null=True)),
                (
                    "event_id",
                    scheduled_actions.engine.schema.ExactCharField(
                        help_text="The `id` given to `trigger`.", max_length=200, null=True
                    ),
                ),
                ("sent_at", models.DateTimeField()),
                ("expires_at", models.DateTimeField(null=True)),
                ("channel", models.BigIntegerField()),
                ("number", models.BigIntegerField(help_text="Its place in the order of sending.")),
                ("context", models.TextField(default="", help_text="The sender's log context.")),
            ],
            options={
                "permissions": [
                    ("send_queuedevent", "Can send event"),
                    ("discard_queuedevent", "Can discard queued event"),
                ],
                "abstract": False,
                "default_permissions": ("view",),
                "base_manager_name": "objects",
                "indexes": [
                    models.Index(fields=["channel", "number"], name="paceline_event_order"),
                    scheduled_actions.engine.schema.SparseIndex(fields=["expires_at"], name="paceline_event_expiry"),
                    scheduled_actions.engine.schema.SparseIndex(fields=["event_id"], name="paceline_event_queued_id"),
                ],
            },
        ),
        migrations.CreateModel(
            name="WorkUnit",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("name", scheduled_actions.engine.schema.ExactCharField(help_text="Its class.", max_length=300)),
                (
                    "key",
                    scheduled_actions.engine.schema.ExactCharField(
                        help_text="The `id` given to `start`.", max_length=200, null=True
                    ),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("running", "Running"),
                            ("paused", "Paused"),
                            ("completed", "Completed"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="running",
                        max_length=10,
                    ),
                ),
                (
                    "step",
                    scheduled_actions.engine.schema.ExactCharField(
                        help_text="The step that is to run, or else the one that ran last.", max_length=200
                    ),
                ),
                ("needs", models.TextField(help_text="The steps that it may run next, with spaces between.")),
                (
                    "state",
                    models.JSONField(default=dict, help_text="Its fields. They may hold secrets: mask them for show."),
                ),
                ("branches", models.JSONField(default=list, help_text="See `waits`.")),
                ("received", models.JSONField(help_text="See `event`.", null=True)),
                ("error", models.TextField(default="")),
                (
                    "turn",
                    models.BigIntegerField(
                        default=0, help_text="Counts its changes: the fence against a step that is overtaken."
                    ),
                ),
                ("watched", models.BooleanField(default=False, help_text="Another unit has waited for it.")),
                ("subject_type", scheduled_actions.engine.schema.ExactCharField(max_length=200, null=True)),
                ("subject_id", scheduled_actions.engine.schema.ExactCharField(max_length=300, null=True)),
                ("context", models.TextField(default="", help_text="The log context of its start.")),
                ("started_at", models.DateTimeField()),
                ("changed_at", models.DateTimeField()),
                ("wake_at", models.DateTimeField(null=True)),
                ("ended_at", models.DateTimeField(help_text="When it was completed or cancelled.", null=True)),
            ],
            options={
                "permissions": [
                    ("cancel_workunit", "Can cancel work unit"),
                    ("retry_workunit", "Can retry work unit"),
                ],
                "abstract": False,
                "default_permissions": ("view",),
                "base_manager_name": "objects",
                "indexes": [
                    models.Index(fields=["status", "name", "id"], name="paceline_unit_status"),
                    scheduled_actions.engine.schema.SparseIndex(
                        fields=["subject_id", "subject_type"], name="paceline_unit_subject"
                    ),
                    scheduled_actions.engine.schema.SparseIndex(fields=["wake_at"], name="paceline_unit_wake"),
                    scheduled_actions.engine.schema.SparseIndex(fields=["ended_at"], name="paceline_unit_age"),
                ],
                "constraints": [models.UniqueConstraint(fields=("key",), name="paceline_unit_key")],
            },
        ),
        migrations.CreateModel(
            name="Wait",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("turn", models.BigIntegerField()),
                ("channel", models.BigIntegerField()),
                (
                    "unit",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="workflows.workunit",
                    ),
                ),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
                "indexes": [models.Index(fields=["channel", "unit"], name="paceline_wait_channel")],
            },
        ),
        migrations.CreateModel(
            name="TimelineEntry",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("turn", models.BigIntegerField()),
                ("step", models.CharField(max_length=200)),
                (
                    "outcome",
                    models.CharField(
                        choices=[
                            ("paused", "Paused"),
                            ("completed", "Completed"),
                            ("retrying", "Failed, to be tried again"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                            ("retried", "Retried"),
                        ],
                        max_length=10,
                    ),
                ),
                (
                    "received",
                    models.JSONField(help_text="See `event`. It may hold secrets: mask it for show.", null=True),
                ),
                ("error", models.TextField(default="")),
                ("at", models.DateTimeField()),
                ("seconds", models.FloatField(help_text="How long the step ran.", null=True)),
                (
                    "unit",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="timeline",
                        to="workflows.workunit",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "timeline entries",
                "ordering": ["turn"],
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
                "indexes": [models.Index(fields=["unit", "turn"], name="paceline_timeline_of")],
            },
        ),
    ]
