from django.db import migrations, models

import scheduled_actions.engine.schema


class Migration(migrations.Migration):
    dependencies = [
        ("scheduled_actions", "0001_initial"),
    ]

    operations = [
        # What is renamed keeps its name in the database, so that web processes work on until they are restarted.
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.RenameField(
                    model_name="job",
                    old_name="verdict",
                    new_name="stop_reason",
                ),
                migrations.AlterField(
                    model_name="job",
                    name="stop_reason",
                    field=models.SmallIntegerField(
                        choices=[(0, "None"), (1, "Crashed"), (2, "Timed Out"), (3, "Cancelled"), (4, "Lost Claim")],
                        db_column="verdict",
                        db_default=0,
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="job",
            name="outage_at",
            field=models.DateTimeField(help_text="When a try last met an outage, and so did not count.", null=True),
        ),
        migrations.CreateModel(
            name="ClockReading",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("engine_time", models.FloatField()),
                ("database_time", models.FloatField()),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
            },
        ),
        scheduled_actions.engine.schema.AlterToExactJSON(
            model_name="actioninstance",
            name="listeners",
            field=scheduled_actions.engine.schema.ExactJSONField(blank=True, default=list),
        ),
        scheduled_actions.engine.schema.AlterToExactJSON(
            model_name="actioninstance",
            name="owners",
            field=scheduled_actions.engine.schema.ExactJSONField(blank=True, default=list),
        ),
        scheduled_actions.engine.schema.AlterToExactJSON(
            model_name="actioninstance",
            name="parameters",
            field=scheduled_actions.engine.schema.ExactJSONField(blank=True, default=dict),
        ),
        scheduled_actions.engine.schema.AlterToExactJSON(
            model_name="actioninstance",
            name="retry",
            field=scheduled_actions.engine.schema.ExactJSONField(blank=True, null=True),
        ),
        scheduled_actions.engine.schema.AlterToExactJSON(
            model_name="actioninstance",
            name="watchers",
            field=scheduled_actions.engine.schema.ExactJSONField(blank=True, default=list),
        ),
        scheduled_actions.engine.schema.AlterToExactJSON(
            model_name="cluster",
            name="declared",
            field=scheduled_actions.engine.schema.ExactJSONField(
                default=list, help_text="The schedules that its code declares."
            ),
        ),
        scheduled_actions.engine.schema.AlterToExactJSON(
            model_name="cluster",
            name="queues",
            field=scheduled_actions.engine.schema.ExactJSONField(null=True),
        ),
        scheduled_actions.engine.schema.AlterToExactJSON(
            model_name="cluster",
            name="workers",
            field=scheduled_actions.engine.schema.ExactJSONField(
                default=list, help_text="Each worker's pid, lane, job and seconds on that shift."
            ),
        ),
        scheduled_actions.engine.schema.AlterToExactJSON(
            model_name="execution",
            name="parameters",
            field=scheduled_actions.engine.schema.ExactJSONField(default=dict),
        ),
        scheduled_actions.engine.schema.AlterToExactJSON(
            model_name="execution",
            name="result",
            field=scheduled_actions.engine.schema.ExactJSONField(null=True),
        ),
        scheduled_actions.engine.schema.AlterToExactJSON(
            model_name="trigger",
            name="spec",
            field=scheduled_actions.engine.schema.ExactJSONField(
                default=dict, help_text="The trigger, as `to_json` gives it."
            ),
        ),
        migrations.AlterField(
            model_name="job",
            name="stop_reason",
            field=models.SmallIntegerField(
                choices=[
                    (0, "None"),
                    (1, "Crashed"),
                    (2, "Timed Out"),
                    (3, "Cancelled"),
                    (4, "Lost Claim"),
                    (5, "Cluster Lost"),
                ],
                db_column="verdict",
                db_default=0,
            ),
        ),
        migrations.AddField(
            model_name="job",
            name="renewals",
            field=models.SmallIntegerField(db_default=0, help_text="Tries in a row whose credentials were refused."),
        ),
        migrations.AlterField(
            model_name="job",
            name="queue",
            field=scheduled_actions.engine.schema.ExactCharField(default="", max_length=501),
        ),
        migrations.CreateModel(
            name="KeyLock",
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
            name="PausedQueue",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("name", scheduled_actions.engine.schema.ExactCharField(max_length=200, unique=True)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="TaskRate",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("task", scheduled_actions.engine.schema.ExactCharField(max_length=300, unique=True)),
                (
                    "rate",
                    scheduled_actions.engine.schema.ExactJSONField(
                        default=list, help_text="As a worker last read it from the code."
                    ),
                ),
                ("next_slot", models.FloatField(default=0)),
                ("buckets", scheduled_actions.engine.schema.ExactJSONField(default=dict)),
                ("wake_at", models.DateTimeField(help_text="When to let its next held job go.", null=True)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
            },
        ),
        migrations.AddField(
            model_name="execution",
            name="task",
            field=scheduled_actions.engine.schema.ExactJSONField(
                help_text="For a task: its queue, priority and key.", null=True
            ),
        ),
        migrations.AlterField(
            model_name="actioninstance",
            name="concurrency",
            field=models.CharField(
                choices=[
                    ("reject", "Skip the new run"),
                    ("allow", "Run both"),
                    ("replace", "Cancel the old run"),
                    ("queue", "Take turns"),
                ],
                default="reject",
                max_length=7,
            ),
        ),
        migrations.CreateModel(
            name="SentForm",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("digest", models.BigIntegerField(help_text="Of its sender, address, token and fields.", unique=True)),
                ("sent_at", models.DateTimeField(db_index=True)),
                (
                    "led_to",
                    models.TextField(
                        default="", help_text="The address that its answer led to. Empty until it has one."
                    ),
                ),
                (
                    "messages",
                    scheduled_actions.engine.schema.ExactJSONField(
                        default=list, help_text="What its answer said: the level and the HTML of each message."
                    ),
                ),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="Batch",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("name", scheduled_actions.engine.schema.ExactCharField(max_length=200)),
                (
                    "status",
                    models.CharField(
                        choices=[("running", "Running"), ("completed", "Completed"), ("cancelled", "Cancelled")],
                        db_index=True,
                        default="running",
                        max_length=10,
                    ),
                ),
                (
                    "then",
                    scheduled_actions.engine.schema.ExactCharField(
                        default="", help_text="The function to call at its end.", max_length=300
                    ),
                ),
                ("error", models.TextField(default="", help_text="Why that function failed.")),
                (
                    "timed_out",
                    models.BooleanField(default=False, help_text="What remained at its timeout was cancelled."),
                ),
                ("started_at", models.DateTimeField()),
                ("timeout_at", models.DateTimeField(null=True)),
                (
                    "ended_at",
                    models.DateTimeField(
                        help_text="Null until its members have stopped and `then` has run.", null=True
                    ),
                ),
                ("summed_pending", models.BigIntegerField(default=0)),
                ("summed_succeeded", models.BigIntegerField(default=0)),
                ("summed_failed", models.BigIntegerField(default=0)),
                ("summed_cancelled", models.BigIntegerField(default=0)),
            ],
            options={
                "verbose_name_plural": "batches",
                "permissions": [("cancel_batch", "Can cancel batch"), ("retry_batch", "Can retry batch's callback")],
                "abstract": False,
                "default_permissions": ("view",),
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="BatchLink",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("key", models.BigIntegerField(db_index=True)),
                ("batch_id", models.BigIntegerField(db_index=True)),
                ("caller", models.IntegerField(help_text="Equal for the batches that one caller was in.")),
                ("has_outsider", models.BooleanField(help_text="A caller that was in no batch wants these jobs too.")),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="BatchTally",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("batch_id", models.BigIntegerField(db_index=True)),
                ("due_at", models.DateTimeField(db_index=True)),
                ("pending", models.BigIntegerField(default=0, help_text="Negative for members that have ended.")),
                ("succeeded", models.BigIntegerField(default=0)),
                ("failed", models.BigIntegerField(default=0)),
                ("cancelled", models.BigIntegerField(default=0)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="FailedMember",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("batch_id", models.BigIntegerField()),
                (
                    "job_id",
                    models.BigIntegerField(help_text="The id that it had in the queue. Of a pull, its receipt's."),
                ),
                ("code", models.CharField(max_length=2000)),
                (
                    "ref",
                    scheduled_actions.engine.schema.ExactCharField(
                        help_text="Its execution, poll or sync run.", max_length=200, null=True
                    ),
                ),
                ("error", models.TextField(help_text="The first line.")),
                ("ended_at", models.DateTimeField(db_index=True)),
            ],
            options={
                "abstract": False,
                "default_permissions": ("view",),
                "base_manager_name": "objects",
            },
        ),
        migrations.AddField(
            model_name="job",
            name="batch",
            field=models.BigIntegerField(help_text="Says which batches it is a member of.", null=True),
        ),
        migrations.AddIndex(
            model_name="job",
            index=scheduled_actions.engine.schema.SparseIndex(fields=["batch", "id"], name="paceline_job_batch"),
        ),
        migrations.AddIndex(
            model_name="batch",
            index=scheduled_actions.engine.schema.SparseIndex(fields=["ended_at"], name="paceline_batch_age"),
        ),
        migrations.AddIndex(
            model_name="failedmember",
            index=models.Index(fields=["batch_id", "id"], name="paceline_failed_member_of"),
        ),
        migrations.AlterModelOptions(
            name="execution",
            options={
                "base_manager_name": "objects",
                "default_permissions": ("view",),
                "get_latest_by": "id",
                "permissions": [
                    ("cancel_execution", "Can cancel execution"),
                    ("retry_execution", "Can retry execution"),
                ],
            },
        ),
        migrations.AddField(
            model_name="actioninstance",
            name="code_values",
            field=scheduled_actions.engine.schema.ExactJSONField(
                blank=True,
                help_text="What the code gives for each option that an operator has set. Null if no code has stored "
                "it. They may hold secrets: never show them.",
                null=True,
            ),
        ),
        migrations.AddField(
            model_name="actioninstance",
            name="set_up_at",
            field=models.DateTimeField(
                blank=True, help_text="When a `cluster_started` receiver last set it up.", null=True
            ),
        ),
        migrations.AddField(
            model_name="execution",
            name="retried_as",
            field=models.BigIntegerField(help_text="The execution that ran it again.", null=True),
        ),
        migrations.AlterField(
            model_name="actioninstance",
            name="declared",
            field=models.BooleanField(default=False, help_text="Declared in code, and stored at each start."),
        ),
        migrations.AddField(
            model_name="job",
            name="error",
            field=models.TextField(help_text="Its latest try's, likewise.", null=True),
        ),
        migrations.AddField(
            model_name="job",
            name="failing_since",
            field=models.DateTimeField(help_text="When its first try failed, if no other row says so.", null=True),
        ),
    ]
