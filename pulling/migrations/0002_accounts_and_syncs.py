import django.db.models.deletion
from django.db import migrations, models

import scheduled_actions.engine.schema


class Migration(migrations.Migration):
    dependencies = [
        ("pulling", "0001_initial"),
    ]

    operations = [
        # What is renamed keeps its name in the database, so that web processes work on until they are restarted.
        migrations.SeparateDatabaseAndState(
            state_operations=[
                migrations.RenameField(
                    model_name="scheduledpull",
                    old_name="tickets",
                    new_name="stored_templates",
                ),
                migrations.AlterField(
                    model_name="scheduledpull",
                    name="stored_templates",
                    field=models.JSONField(
                        db_column="tickets", help_text="They may hold secrets: never show them.", null=True
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="StoredResponse",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("job_id", models.BigIntegerField(db_index=True)),
                (
                    "part",
                    models.IntegerField(help_text="Part 0 has the status and the headers, and the rest have the body."),
                ),
                ("data", models.TextField(help_text="Compressed, then encrypted.")),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
            },
        ),
        migrations.AddField(
            model_name="providerstate",
            name="failing_since",
            field=models.DateTimeField(help_text="Since then, requests have failed as in an outage.", null=True),
        ),
        migrations.AddField(
            model_name="providerstate",
            name="failures",
            field=models.BigIntegerField(
                db_default=0, help_text="The pulls that have failed so, and the probes since."
            ),
        ),
        migrations.AddField(
            model_name="providerstate",
            name="last_failure",
            field=models.CharField(db_default="", max_length=500),
        ),
        migrations.AddField(
            model_name="providerstate",
            name="last_failure_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="providerstate",
            name="outage_ended_at",
            field=models.DateTimeField(help_text="When it last answered a pull that had failed.", null=True),
        ),
        migrations.AddField(
            model_name="providerstate",
            name="probe_at",
            field=models.DateTimeField(help_text="While it is down: when a request may next test it.", null=True),
        ),
        migrations.AddField(
            model_name="providerstate",
            name="recovered_at",
            field=models.DateTimeField(help_text="When it last stopped failing.", null=True),
        ),
        scheduled_actions.engine.schema.AlterToExactJSON(
            model_name="pollstate",
            name="plan",
            field=scheduled_actions.engine.schema.ExactJSONField(
                help_text="Its functions, keywords and delays. It may hold secrets: mask it for show."
            ),
        ),
        scheduled_actions.engine.schema.AlterToExactJSON(
            model_name="pollstate",
            name="result",
            field=scheduled_actions.engine.schema.ExactJSONField(
                help_text="What satisfied the condition. Of a request, `Response.to_json()`.", null=True
            ),
        ),
        scheduled_actions.engine.schema.AlterToExactJSON(
            model_name="providerstate",
            name="buckets",
            field=scheduled_actions.engine.schema.ExactJSONField(default=dict),
        ),
        scheduled_actions.engine.schema.AlterToExactJSON(
            model_name="scheduledpull",
            name="spec",
            field=scheduled_actions.engine.schema.ExactJSONField(
                default=dict, help_text="The trigger, as `to_json` gives it."
            ),
        ),
        scheduled_actions.engine.schema.AlterToExactJSON(
            model_name="scheduledpull",
            name="stored_templates",
            field=scheduled_actions.engine.schema.ExactJSONField(
                db_column="tickets", help_text="They may hold secrets: never show them.", null=True
            ),
        ),
        scheduled_actions.engine.schema.AlterToExactJSON(
            model_name="validator",
            name="headers",
            field=scheduled_actions.engine.schema.ExactJSONField(
                help_text="As they are sent: If-None-Match and If-Modified-Since."
            ),
        ),
        migrations.AddField(
            model_name="pull",
            name="duplicate_ids",
            field=models.TextField(db_default="", help_text="The ids that the later twins had, as in ',8,9,'."),
        ),
        migrations.AddField(
            model_name="scheduledpull",
            name="generation",
            field=models.BigIntegerField(
                db_default=0,
                default=0,
                help_text="Goes up when its pulls are cancelled, which tells those from the pulls of later ticks.",
            ),
        ),
        migrations.AddField(
            model_name="scheduledpull",
            name="has_chains",
            field=models.BooleanField(
                db_default=False, default=False, help_text="Whether a handler has added a pull to one of its own."
            ),
        ),
        migrations.AddField(
            model_name="validator",
            name="source",
            field=models.BigIntegerField(
                help_text="A digest of the URL that gave them, after redirects. Null stands for the request's own.",
                null=True,
            ),
        ),
        migrations.CreateModel(
            name="AccountState",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("enabled", models.BooleanField(default=True)),
                ("disabled_reason", models.CharField(db_default="", default="", max_length=500)),
                (
                    "revoked_at",
                    models.DateTimeField(help_text="Set while it is disabled because `Revoked` was raised.", null=True),
                ),
                ("paused_until", models.DateTimeField(null=True)),
                ("pause_reason", models.TextField(default="")),
                ("next_slot", models.FloatField(default=0)),
                ("buckets", scheduled_actions.engine.schema.ExactJSONField(default=dict)),
                (
                    "allowances",
                    scheduled_actions.engine.schema.ExactJSONField(
                        help_text="What responses have said is left, by the name of each limit.", null=True
                    ),
                ),
                (
                    "failing_since",
                    models.DateTimeField(help_text="Since then, requests have failed as in an outage.", null=True),
                ),
                (
                    "failures",
                    models.BigIntegerField(
                        db_default=0, help_text="The pulls that have failed so, and the probes since."
                    ),
                ),
                ("last_failure", models.CharField(db_default="", max_length=500)),
                ("last_failure_at", models.DateTimeField(null=True)),
                (
                    "probe_at",
                    models.DateTimeField(help_text="While it is down: when a request may next test it.", null=True),
                ),
                ("recovered_at", models.DateTimeField(help_text="When it last stopped failing.", null=True)),
                (
                    "outage_ended_at",
                    models.DateTimeField(help_text="When it last answered a pull that had failed.", null=True),
                ),
                (
                    "credentials",
                    models.TextField(db_default="", help_text="Those that have a ttl, encrypted. Never show them."),
                ),
                (
                    "credentials_version",
                    models.BigIntegerField(db_default=0, help_text="Goes up when those in use are replaced."),
                ),
                (
                    "login_failing_since",
                    models.DateTimeField(help_text="Since then, `credentials()` has raised.", null=True),
                ),
                ("login_retry_at", models.DateTimeField(null=True)),
                ("provider", scheduled_actions.engine.schema.ExactCharField(max_length=300)),
                ("key", scheduled_actions.engine.schema.ExactCharField(max_length=200, verbose_name="account")),
                (
                    "base_url",
                    models.TextField(default="", help_text="Empty for the provider's. It may hold a secret: mask it."),
                ),
                (
                    "rate",
                    scheduled_actions.engine.schema.ExactJSONField(
                        help_text="A list of limits, or null for the provider's `account_rate`.", null=True
                    ),
                ),
                (
                    "answered",
                    models.BooleanField(default=False, help_text="Until a request is answered, only a few are sent."),
                ),
            ],
            options={
                "verbose_name": "account",
                "permissions": [
                    ("toggle_accountstate", "Can enable, disable and resume account"),
                    ("forget_accountstate", "Can forget account's credentials"),
                    ("remove_accountstate", "Can remove account"),
                ],
                "abstract": False,
                "default_permissions": ("view",),
                "base_manager_name": "objects",
            },
        ),
        migrations.RemoveConstraint(
            model_name="scheduledpull",
            name="paceline_schedule_key",
        ),
        migrations.AddField(
            model_name="pollstate",
            name="account",
            field=scheduled_actions.engine.schema.ExactCharField(db_index=True, max_length=200, null=True),
        ),
        migrations.AddField(
            model_name="providerstate",
            name="revoked_at",
            field=models.DateTimeField(help_text="Set while it is disabled because `Revoked` was raised.", null=True),
        ),
        migrations.AddField(
            model_name="providerstate",
            name="allowances",
            field=scheduled_actions.engine.schema.ExactJSONField(
                help_text="What responses have said is left, by the name of each limit.", null=True
            ),
        ),
        migrations.AddField(
            model_name="providerstate",
            name="credentials",
            field=models.TextField(db_default="", help_text="Those that have a ttl, encrypted. Never show them."),
        ),
        migrations.AddField(
            model_name="providerstate",
            name="credentials_version",
            field=models.BigIntegerField(db_default=0, help_text="Goes up when those in use are replaced."),
        ),
        migrations.AddField(
            model_name="providerstate",
            name="disabled_reason",
            field=models.CharField(db_default="", default="", max_length=500),
        ),
        migrations.AddField(
            model_name="providerstate",
            name="has_costs",
            field=models.BooleanField(db_default=False, help_text="Whether any of its pulls has had a cost above 1."),
        ),
        migrations.AddField(
            model_name="providerstate",
            name="login_failing_since",
            field=models.DateTimeField(help_text="Since then, `credentials()` has raised.", null=True),
        ),
        migrations.AddField(
            model_name="providerstate",
            name="login_retry_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="pull",
            name="account",
            field=scheduled_actions.engine.schema.ExactCharField(max_length=200, null=True),
        ),
        migrations.AddField(
            model_name="scheduledpull",
            name="account",
            field=scheduled_actions.engine.schema.ExactCharField(db_index=True, max_length=200, null=True),
        ),
        migrations.AddField(
            model_name="scheduledpull",
            name="account_digest",
            field=models.BigIntegerField(db_default=0, help_text="0 for none, since nulls are never equal."),
        ),
        migrations.AddField(
            model_name="validator",
            name="account_id",
            field=models.BigIntegerField(db_index=True, help_text="Of its `AccountState`, if it has one.", null=True),
        ),
        migrations.AddIndex(
            model_name="pull",
            index=scheduled_actions.engine.schema.SparseIndex(fields=["account", "id"], name="paceline_pull_account"),
        ),
        migrations.AddConstraint(
            model_name="scheduledpull",
            constraint=models.UniqueConstraint(fields=("feed", "key", "account_digest"), name="paceline_schedule"),
        ),
        migrations.AddConstraint(
            model_name="accountstate",
            constraint=models.UniqueConstraint(fields=("key", "provider"), name="paceline_account_key"),
        ),
        migrations.AddField(
            model_name="scheduledpull",
            name="run_options",
            field=scheduled_actions.engine.schema.ExactJSONField(
                help_text="Of a sync's schedule: its keywords and `full_every`.", null=True
            ),
        ),
        migrations.CreateModel(
            name="FetchedPage",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("run_id", models.BigIntegerField()),
                ("digest", models.BigIntegerField()),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
                "constraints": [models.UniqueConstraint(fields=("run_id", "digest"), name="paceline_fetched_page")],
            },
        ),
        migrations.CreateModel(
            name="SyncRun",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("sync", scheduled_actions.engine.schema.ExactCharField(max_length=300)),
                ("account", scheduled_actions.engine.schema.ExactCharField(max_length=200, null=True)),
                ("keywords", scheduled_actions.engine.schema.ExactJSONField(default=dict)),
                (
                    "name",
                    scheduled_actions.engine.schema.ExactCharField(help_text="The keywords, as text.", max_length=200),
                ),
                (
                    "full",
                    models.BooleanField(default=False, help_text="Asked for, or found to be needed when it began."),
                ),
                (
                    "full_every",
                    models.FloatField(help_text="It is full if none has been for so many seconds.", null=True),
                ),
                ("forced", models.BooleanField(default=False, help_text="It removes missing rows, however many.")),
                ("priority", models.BigIntegerField(help_text="Of its pages. Null for the sync's own.", null=True)),
                (
                    "merged_into",
                    models.BigIntegerField(help_text="The run that does its work, and has the live counts.", null=True),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("completed", "Completed"),
                            ("failed", "Failed"),
                            ("cancelled", "Cancelled"),
                        ],
                        default="queued",
                        max_length=10,
                    ),
                ),
                (
                    "stage",
                    models.CharField(
                        choices=[
                            ("new", "Not begun"),
                            ("reading", "Reading pages"),
                            ("rereading", "Reading the pages again, since rows are missing"),
                            ("removing", "Removing missing rows"),
                            ("done", "Done"),
                        ],
                        default="new",
                        max_length=10,
                    ),
                ),
                ("pages", models.BigIntegerField(default=0)),
                ("created", models.BigIntegerField(default=0)),
                ("updated", models.BigIntegerField(default=0)),
                ("unchanged", models.BigIntegerField(default=0)),
                ("removed", models.BigIntegerField(default=0)),
                ("rejected", models.BigIntegerField(default=0)),
                ("error", models.TextField(default="")),
                (
                    "needs_force",
                    models.BooleanField(
                        default=False, help_text="It found too many rows missing, and is not forced yet."
                    ),
                ),
                (
                    "progress",
                    models.TextField(default="", help_text="Where it has got to. It may hold secrets: never show it."),
                ),
                ("due_at", models.DateTimeField()),
                (
                    "is_delayed",
                    models.BooleanField(
                        default=False, help_text="It was given a delay, which is not known to be over."
                    ),
                ),
                ("started_at", models.DateTimeField(null=True)),
                ("ended_at", models.DateTimeField(null=True)),
                ("batch", models.BigIntegerField(help_text="The `Job.batch` for what its code asks for.", null=True)),
            ],
            options={
                "permissions": [
                    ("cancel_syncrun", "Can cancel sync run"),
                    ("retry_syncrun", "Can retry sync run"),
                    ("force_syncrun", "Can force sync run to remove rows"),
                ],
                "abstract": False,
                "default_permissions": ("view",),
                "base_manager_name": "objects",
                "indexes": [
                    models.Index(fields=["status", "account", "sync", "name"], name="paceline_run_turn"),
                    scheduled_actions.engine.schema.SparseIndex(fields=["merged_into"], name="paceline_run_merged"),
                    scheduled_actions.engine.schema.SparseIndex(fields=["ended_at"], name="paceline_run_age"),
                ],
            },
        ),
        migrations.CreateModel(
            name="SyncState",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("sync", scheduled_actions.engine.schema.ExactCharField(max_length=300)),
                (
                    "account",
                    scheduled_actions.engine.schema.ExactCharField(
                        default="", help_text="Empty for none.", max_length=200
                    ),
                ),
                (
                    "name",
                    scheduled_actions.engine.schema.ExactCharField(help_text="The keywords, as text.", max_length=200),
                ),
                (
                    "bookmark",
                    models.TextField(
                        default="", help_text="A time, or an encrypted token. Empty until a run completes."
                    ),
                ),
                ("full_at", models.DateTimeField(help_text="When the last full run that completed began.", null=True)),
                (
                    "server",
                    models.BigIntegerField(default=0, help_text="Goes up when the account gets a new base_url."),
                ),
                (
                    "noted_by",
                    models.BigIntegerField(help_text="The run that its unseen rows were noted by.", null=True),
                ),
                ("failed_run", models.BigIntegerField(help_text="Its latest run, if that failed.", null=True)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
                "indexes": [
                    scheduled_actions.engine.schema.SparseIndex(fields=["failed_run"], name="paceline_sync_failed")
                ],
                "constraints": [
                    models.UniqueConstraint(fields=("account", "sync", "name"), name="paceline_sync_state")
                ],
            },
        ),
        migrations.CreateModel(
            name="UnseenRow",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("state_id", models.BigIntegerField()),
                ("table_number", models.BigIntegerField()),
                ("row_id", scheduled_actions.engine.schema.ExactCharField(max_length=255)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
                "indexes": [
                    models.Index(fields=["state_id", "id"], name="paceline_unseen_state"),
                    models.Index(fields=["row_id", "table_number"], name="paceline_unseen_row"),
                ],
            },
        ),
        migrations.CreateModel(
            name="RejectedRecord",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("text", models.TextField(help_text="The record as JSON. It may hold secrets: mask it for show.")),
                ("digest", models.BigIntegerField(help_text="Of the text.")),
                ("cause", models.TextField()),
                ("scope", models.BigIntegerField(help_text="A digest of its table and scope.")),
                (
                    "key",
                    models.BigIntegerField(
                        help_text="A digest of its key, or null if that could not be read.", null=True
                    ),
                ),
                (
                    "superseded",
                    models.BooleanField(default=False, help_text="It is out of date, so a retry leaves it out."),
                ),
                (
                    "run",
                    models.ForeignKey(
                        db_constraint=False,
                        on_delete=django.db.models.deletion.DO_NOTHING,
                        related_name="+",
                        to="pulling.syncrun",
                    ),
                ),
            ],
            options={
                "abstract": False,
                "default_permissions": ("view",),
                "base_manager_name": "objects",
                "indexes": [models.Index(fields=["scope", "key"], name="paceline_rejected_key")],
            },
        ),
        migrations.AlterModelOptions(
            name="pull",
            options={
                "base_manager_name": "objects",
                "default_permissions": ("view",),
                "get_latest_by": "id",
                "permissions": [("retry_pull", "Can retry pull"), ("replay_pull", "Can replay pull")],
            },
        ),
        migrations.AddField(
            model_name="pull",
            name="kept_until",
            field=models.DateTimeField(help_text="Until then, its response can be replayed.", null=True),
        ),
        migrations.AddField(
            model_name="pull",
            name="received_at",
            field=models.DateTimeField(help_text="When its response came, if that was kept.", null=True),
        ),
        migrations.AddField(
            model_name="pull",
            name="replayed_at",
            field=models.DateTimeField(help_text="`status` and `error` are those of the last replay.", null=True),
        ),
        migrations.CreateModel(
            name="KeptResponse",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("job_id", models.BigIntegerField(db_index=True)),
                (
                    "part",
                    models.IntegerField(help_text="Part 0 has the status and the headers, and the rest have the body."),
                ),
                ("data", models.TextField(help_text="Compressed, then encrypted.")),
                ("kept_until", models.DateTimeField(db_index=True)),
                ("account_queue", scheduled_actions.engine.schema.ExactCharField(max_length=501, null=True)),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
                "indexes": [
                    scheduled_actions.engine.schema.SparseIndex(fields=["account_queue"], name="paceline_kept_account")
                ],
            },
        ),
        migrations.AddField(
            model_name="tally",
            name="requests",
            field=models.TextField(db_default="", help_text="For `Traffic`, until pruning has added them to that."),
        ),
        migrations.CreateModel(
            name="Traffic",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("queue", scheduled_actions.engine.schema.ExactCharField(max_length=501)),
                ("feed", scheduled_actions.engine.schema.ExactCharField(max_length=300)),
                ("start", models.BigIntegerField(help_text="In seconds since the epoch.")),
                ("width", models.IntegerField(help_text="In seconds.")),
                ("succeeded", models.BigIntegerField()),
                ("failed", models.BigIntegerField()),
                ("retried", models.BigIntegerField()),
                ("throttled", models.BigIntegerField()),
                ("cost", models.FloatField()),
                ("answered", models.BigIntegerField()),
                ("seconds", models.FloatField(help_text="What the answered requests took, in all.")),
                ("slowest", models.FloatField()),
            ],
            options={
                "abstract": False,
                "default_permissions": (),
                "base_manager_name": "objects",
                "indexes": [
                    models.Index(fields=["queue", "start"], name="paceline_traffic_queue"),
                    models.Index(fields=["width", "start"], name="paceline_traffic_age"),
                ],
            },
        ),
        migrations.AddField(
            model_name="pull",
            name="retried_as",
            field=models.BigIntegerField(help_text="The id that its retry got in the queue.", null=True),
        ),
        migrations.AddField(
            model_name="pull",
            name="retried_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="scheduledpull",
            name="code_values",
            field=scheduled_actions.engine.schema.ExactJSONField(
                help_text="The `pace` and the `priority` that the code gives, of those that an operator has set.",
                null=True,
            ),
        ),
        migrations.AddField(
            model_name="scheduledpull",
            name="set_up_at",
            field=models.DateTimeField(help_text="When a `cluster_started` receiver last set it up.", null=True),
        ),
        migrations.AddField(
            model_name="pull",
            name="schedule_id",
            field=models.BigIntegerField(help_text="The schedule whose tick it was part of.", null=True),
        ),
        migrations.AddField(
            model_name="tally",
            name="failing_since",
            field=models.DateTimeField(help_text="In a sum: the first failure since the last success.", null=True),
        ),
        migrations.AddField(
            model_name="tally",
            name="last_error",
            field=models.TextField(db_default="", help_text="That of the failure at `last_failure_at`."),
        ),
        migrations.AddIndex(
            model_name="pull",
            index=scheduled_actions.engine.schema.SparseIndex(
                fields=["schedule_id", "id"], name="paceline_pull_schedule"
            ),
        ),
    ]
