import django.db.models.deletion
from django.db import migrations, models

import scheduled_actions.engine.schema
import scheduled_actions.engine.sql


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Cluster",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("name", models.CharField(max_length=200)),
                ("host", models.CharField(max_length=255)),
                ("machine", models.CharField(help_text="Equal where process ids mean the same.", max_length=200)),
                ("pid", models.BigIntegerField()),
                ("started_at", models.DateTimeField()),
                ("beat_at", models.DateTimeField(verbose_name="last heartbeat")),
                ("lease", models.FloatField()),
                ("stopping", models.BooleanField(default=False)),
                ("queues", models.JSONField(null=True)),
                ("declared", models.JSONField(default=list, help_text="The schedules that its code declares.")),
                (
                    "workers",
                    models.JSONField(default=list, help_text="Each worker's pid, lane, job and seconds on that shift."),
                ),
            ],
            options={
                "verbose_name_plural": "overview",
                "abstract": False,
                "default_permissions": ("view",),
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="MissingCode",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("cluster", models.BigIntegerField(db_index=True)),
                ("code", scheduled_actions.engine.schema.ExactCharField(max_length=2000)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="Throughput",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("minute", models.DateTimeField(db_index=True)),
                ("lane", models.CharField(max_length=15)),
                ("succeeded", models.BigIntegerField(default=0)),
                ("failed", models.BigIntegerField(default=0)),
                (
                    "waited",
                    models.FloatField(default=0, help_text="Seconds from due to started, summed over the jobs."),
                ),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="ActionInstance",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("name", scheduled_actions.engine.schema.ExactCharField(max_length=200)),
                ("group", scheduled_actions.engine.schema.ExactCharField(default="default", max_length=200)),
                ("action", scheduled_actions.engine.schema.ExactCharField(max_length=300)),
                ("parameters", models.JSONField(blank=True, default=dict)),
                ("timeout", models.FloatField(blank=True, help_text="In seconds, for each try.", null=True)),
                ("listeners", models.JSONField(blank=True, default=list)),
                (
                    "concurrency",
                    models.CharField(
                        choices=[
                            ("reject", "Skip the new run"),
                            ("allow", "Run both"),
                            ("replace", "Cancel the old run"),
                        ],
                        default="reject",
                        max_length=7,
                    ),
                ),
                ("retry", models.JSONField(blank=True, null=True)),
                ("owners", models.JSONField(blank=True, default=list)),
                ("watchers", models.JSONField(blank=True, default=list)),
                ("priority", models.BigIntegerField(default=0, help_text="Lower runs first.")),
                ("queue", scheduled_actions.engine.schema.ExactCharField(default="default", max_length=200)),
                ("enabled", models.BooleanField(default=True)),
                (
                    "declared",
                    models.BooleanField(
                        default=False, help_text="Declared in code, which overwrites edits at each start."
                    ),
                ),
                ("retired", models.BooleanField(default=False, help_text="Declared once, but by no live cluster now.")),
                ("failing_since", models.DateTimeField(blank=True, db_index=True, null=True)),
                ("skips", models.BigIntegerField(default=0, help_text="Runs skipped since the last that was not.")),
            ],
            options={
                "permissions": [
                    ("execute_actioninstance", "Can run action instance"),
                    ("toggle_actioninstance", "Can enable and disable action instance"),
                ],
                "abstract": False,
                "base_manager_name": "objects",
                "constraints": [models.UniqueConstraint(fields=("group", "name"), name="paceline_instance_name")],
            },
        ),
        migrations.CreateModel(
            name="Job",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                (
                    "state",
                    models.SmallIntegerField(
                        choices=[(0, "waiting"), (1, "ready"), (2, "running"), (3, "held")], default=1
                    ),
                ),
                (
                    "verdict",
                    models.SmallIntegerField(
                        choices=[(0, "None"), (1, "Crashed"), (2, "Timed Out"), (3, "Cancelled"), (4, "Lost Claim")],
                        db_default=0,
                    ),
                ),
                ("priority", models.BigIntegerField(db_default=0)),
                ("due_at", models.DateTimeField()),
                ("wake_at", models.DateTimeField(null=True)),
                ("expires_at", models.DateTimeField(null=True)),
                (
                    "key",
                    models.BigIntegerField(help_text="Shared by jobs that must not run at the same time.", null=True),
                ),
                ("cluster", models.BigIntegerField(null=True)),
                ("shift", models.BigIntegerField(null=True)),
                (
                    "claim",
                    models.BigIntegerField(help_text="New at each claim: the fence against a stale worker.", null=True),
                ),
                ("tries", models.BigIntegerField(db_default=0, help_text="Failed tries so far.")),
                (
                    "snoozes",
                    models.SmallIntegerField(
                        db_default=0, help_text="Tries put off by the other side, which do not count."
                    ),
                ),
                ("crashes", models.SmallIntegerField(db_default=0)),
                ("cancelled", models.BooleanField(db_default=False)),
                ("watched", models.BooleanField(db_default=False)),
                ("lane", scheduled_actions.engine.schema.ExactCharField(max_length=15)),
                ("queue", scheduled_actions.engine.schema.ExactCharField(default="", max_length=300)),
                (
                    "code",
                    scheduled_actions.engine.schema.ExactCharField(
                        help_text="The code that it needs.", max_length=2000
                    ),
                ),
                (
                    "ref",
                    scheduled_actions.engine.schema.ExactCharField(
                        help_text="The row that this job works for.", max_length=200, null=True
                    ),
                ),
                ("payload", models.TextField(default="")),
                (
                    "context",
                    models.TextField(default="", help_text="The log context of the call that asked for the work."),
                ),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
                "indexes": [
                    models.Index(fields=["state", "lane", "queue", "priority", "id"], name="paceline_job_order"),
                    scheduled_actions.engine.schema.SparseIndex(fields=["wake_at"], name="paceline_job_wake"),
                    scheduled_actions.engine.schema.SparseIndex(fields=["expires_at"], name="paceline_job_expiry"),
                    scheduled_actions.engine.schema.SparseIndex(fields=["key"], name="paceline_job_key"),
                    scheduled_actions.engine.schema.SparseIndex(fields=["ref"], name="paceline_job_ref"),
                ],
            },
        ),
        migrations.CreateModel(
            name="Execution",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("action", scheduled_actions.engine.schema.ExactCharField(max_length=300)),
                ("parameters", models.JSONField(default=dict)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("completed", "Completed"),
                            ("failed", "Failed"),
                            ("timed_out", "Timed out"),
                            ("cancelled", "Cancelled"),
                            ("skipped", "Skipped"),
                            ("lost", "Lost"),
                        ],
                        default="queued",
                        max_length=10,
                    ),
                ),
                ("triggered", models.BooleanField(default=False, help_text="Started by the trigger, not by a call.")),
                ("missed", models.BigIntegerField(default=0, help_text="Slots passed over just before this one.")),
                ("scheduled_for", models.DateTimeField()),
                ("started_at", models.DateTimeField(null=True)),
                ("ended_at", models.DateTimeField(null=True)),
                ("attempt", models.BigIntegerField(default=0)),
                ("result", models.JSONField(null=True)),
                ("error", models.TextField(default="")),
                ("log", models.TextField(default="")),
                ("progress_done", models.FloatField(null=True)),
                ("progress_total", models.FloatField(null=True)),
                (
                    "aged_from",
                    models.DateTimeField(db_index=True, help_text="Pruning looks at the row when this is old enough."),
                ),
                (
                    "instance",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="executions",
                        to="scheduled_actions.actioninstance",
                    ),
                ),
            ],
            options={
                "permissions": [("cancel_execution", "Can cancel execution")],
                "get_latest_by": "id",
                "abstract": False,
                "default_permissions": ("view",),
                "base_manager_name": "objects",
                "indexes": [models.Index(fields=["instance", "id"], name="paceline_execution_of")],
            },
        ),
        migrations.CreateModel(
            name="Trigger",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("spec", models.JSONField(default=dict, help_text="The trigger, as `to_json` gives it.")),
                ("anchor", models.DateTimeField(help_text="Where an interval's slots are counted from.")),
                ("seed", models.TextField(default="", help_text="What `H` in a cron expression is derived from.")),
                ("next_at", models.DateTimeField(null=True, verbose_name="next firing")),
                (
                    "wake_at",
                    models.DateTimeField(help_text="When the dispatcher looks next. Null while silent.", null=True),
                ),
                ("last_slot", models.DateTimeField(null=True)),
                ("fired", models.BigIntegerField(default=0)),
                ("missed", models.BigIntegerField(default=0)),
                ("problem", models.TextField(blank=True, default="")),
                (
                    "instance",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="trigger",
                        to="scheduled_actions.actioninstance",
                    ),
                ),
            ],
            options={
                "abstract": False,
                "default_permissions": ("view",),
                "base_manager_name": "objects",
                "indexes": [scheduled_actions.engine.schema.SparseIndex(fields=["wake_at"], name="trigger_wake")],
            },
        ),
        migrations.RunPython(scheduled_actions.engine.sql.vacuum_often, migrations.RunPython.noop),
    ]
