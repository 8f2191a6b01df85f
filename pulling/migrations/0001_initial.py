from django.db import migrations, models

import scheduled_actions.engine.schema


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("scheduled_actions", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="ProviderState",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("name", scheduled_actions.engine.schema.ExactCharField(max_length=300, unique=True)),
                ("enabled", models.BooleanField(default=True)),
                ("paused_until", models.DateTimeField(null=True)),
                ("pause_reason", models.TextField(default="")),
                ("next_slot", models.FloatField(default=0)),
                ("buckets", models.JSONField(default=dict)),
            ],
            options={
                "verbose_name": "provider",
                "permissions": [("toggle_providerstate", "Can enable, disable and resume provider")],
                "abstract": False,
                "default_permissions": ("view",),
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="Tally",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("feed", scheduled_actions.engine.schema.ExactCharField(db_index=True, max_length=300)),
                ("succeeded", models.BigIntegerField(db_default=0)),
                ("failed", models.BigIntegerField(db_default=0)),
                ("cancelled", models.BigIntegerField(db_default=0)),
                ("expired", models.BigIntegerField(db_default=0)),
                ("duplicates", models.BigIntegerField(db_default=0)),
                ("not_modified", models.BigIntegerField(db_default=0)),
                ("retries", models.BigIntegerField(db_default=0)),
                ("throttled", models.BigIntegerField(db_default=0)),
                ("last_success_at", models.DateTimeField(null=True)),
                ("last_failure_at", models.DateTimeField(null=True)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="Validator",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("headers", models.JSONField(help_text="As they are sent: If-None-Match and If-Modified-Since.")),
                ("stored_at", models.DateTimeField(db_index=True)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="QueuedPull",
            fields=[],
            options={
                "permissions": [("cancel_queuedpull", "Can cancel queued pull"), ("hasten_queuedpull", "Can pull now")],
                "proxy": True,
                "default_permissions": ("view",),
                "indexes": [],
                "constraints": [],
            },
            bases=("scheduled_actions.job",),
        ),
        migrations.CreateModel(
            name="FeedState",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("feed", scheduled_actions.engine.schema.ExactCharField(max_length=300, unique=True)),
                ("watched_since", models.DateTimeField()),
                ("stale_since", models.DateTimeField(null=True)),
                ("check_at", models.DateTimeField(null=True)),
            ],
            options={
                "verbose_name": "feed",
                "abstract": False,
                "default_permissions": ("view",),
                "base_manager_name": "objects",
                "indexes": [
                    scheduled_actions.engine.schema.SparseIndex(fields=["check_at"], name="paceline_feed_check")
                ],
            },
        ),
        migrations.CreateModel(
            name="PollState",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                (
                    "name",
                    scheduled_actions.engine.schema.ExactCharField(
                        help_text="The function or the feed that is polled.", max_length=300
                    ),
                ),
                (
                    "key",
                    scheduled_actions.engine.schema.ExactCharField(
                        db_index=True, default="", help_text="The `id` given to `execute`.", max_length=200
                    ),
                ),
                ("live_key", scheduled_actions.engine.schema.ExactCharField(max_length=200, null=True, unique=True)),
                (
                    "plan",
                    models.JSONField(
                        help_text="Its functions, keywords and delays. It may hold secrets: mask it for show."
                    ),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("polling", "Polling"),
                            ("succeeded", "Succeeded"),
                            ("timed_out", "Timed out"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        db_index=True,
                        default="polling",
                        max_length=10,
                    ),
                ),
                (
                    "stage",
                    models.CharField(
                        choices=[
                            ("waiting", "Between polls"),
                            ("requested", "Waiting for its request"),
                            ("answered", "Has an answer to judge"),
                            ("satisfied", "Running its callback"),
                        ],
                        default="waiting",
                        max_length=10,
                    ),
                ),
                ("iteration", models.BigIntegerField(default=0, help_text="The polls made so far.")),
                ("errors", models.BigIntegerField(default=0, help_text="In a row.")),
                ("error", models.TextField(default="")),
                (
                    "result",
                    models.JSONField(
                        help_text="What satisfied the condition. Of a request, `Response.to_json()`.", null=True
                    ),
                ),
                ("started_at", models.DateTimeField()),
                ("next_poll_at", models.DateTimeField(null=True)),
                ("timeout_at", models.DateTimeField(null=True)),
                ("ended_at", models.DateTimeField(null=True)),
            ],
            options={
                "verbose_name": "poll",
                "permissions": [("cancel_pollstate", "Can cancel poll"), ("hasten_pollstate", "Can poll now")],
                "abstract": False,
                "default_permissions": ("view",),
                "base_manager_name": "objects",
                "indexes": [scheduled_actions.engine.schema.SparseIndex(fields=["ended_at"], name="paceline_poll_age")],
            },
        ),
        migrations.CreateModel(
            name="Pull",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("job_id", models.BigIntegerField(help_text="The id that it had in the queue.")),
                ("due_at", models.DateTimeField()),
                ("ended_at", models.DateTimeField()),
                ("tries", models.BigIntegerField(default=1)),
                ("size", models.BigIntegerField(help_text="The body's bytes, after decompression.", null=True)),
                ("elapsed", models.FloatField(help_text="The seconds that the last exchange took.", null=True)),
                ("duplicates", models.IntegerField(default=0)),
                ("http_status", models.SmallIntegerField(null=True, verbose_name="HTTP status")),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("succeeded", "Succeeded"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                            ("expired", "Expired"),
                        ],
                        max_length=10,
                    ),
                ),
                ("feed", scheduled_actions.engine.schema.ExactCharField(max_length=300)),
                ("method", models.CharField(default="GET", max_length=20)),
                (
                    "url",
                    models.TextField(help_text="With secrets masked, or the request's `log_url`.", verbose_name="URL"),
                ),
                ("error", models.TextField(default="")),
                (
                    "payload",
                    models.TextField(
                        default="", help_text="The request, kept for a retry. It may hold secrets: never show it."
                    ),
                ),
            ],
            options={
                "permissions": [("retry_pull", "Can retry pull")],
                "get_latest_by": "id",
                "abstract": False,
                "default_permissions": ("view",),
                "base_manager_name": "objects",
                "indexes": [
                    models.Index(fields=["status", "ended_at"], name="paceline_pull_age"),
                    models.Index(fields=["feed", "id"], name="paceline_pull_feed"),
                ],
            },
        ),
        migrations.CreateModel(
            name="ScheduledPull",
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
                ("feed", scheduled_actions.engine.schema.ExactCharField(max_length=300)),
                ("key", scheduled_actions.engine.schema.ExactCharField(db_index=True, max_length=200)),
                (
                    "tickets",
                    models.JSONField(
                        help_text="Null if the feed supplies them. They may hold secrets: never show them.", null=True
                    ),
                ),
                (
                    "priority",
                    models.BigIntegerField(
                        blank=True, help_text="Overrides the requests' own. Lower goes first.", null=True
                    ),
                ),
                ("delay", models.FloatField(default=0)),
                ("enabled", models.BooleanField(default=True)),
                (
                    "error",
                    models.TextField(default="", help_text="Why the feed supplied no requests at the last tick."),
                ),
                ("context", models.TextField(default="")),
            ],
            options={
                "permissions": [
                    ("toggle_scheduledpull", "Can enable and disable scheduled pull"),
                    ("hasten_scheduledpull", "Can pull a schedule now"),
                ],
                "abstract": False,
                "default_permissions": ("view", "change", "delete"),
                "base_manager_name": "objects",
                "indexes": [scheduled_actions.engine.schema.SparseIndex(fields=["wake_at"], name="scheduledpull_wake")],
                "constraints": [models.UniqueConstraint(fields=("feed", "key"), name="paceline_schedule_key")],
            },
        ),
    ]
