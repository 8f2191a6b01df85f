from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Match",
            fields=[
                (
                    "id",
                    models.PositiveIntegerField(
                        help_text="The provider's number for the match.", primary_key=True, serialize=False
                    ),
                ),
                ("competition", models.CharField(max_length=200)),
                ("round", models.CharField(blank=True, max_length=200)),
                ("home", models.CharField(max_length=200)),
                ("away", models.CharField(max_length=200)),
                (
                    "kickoff",
                    models.DateTimeField(blank=True, help_text="Empty when the match is not to be played.", null=True),
                ),
                (
                    "status",
                    models.CharField(
                        choices=[("scheduled", "Scheduled"), ("live", "Live"), ("finished", "Finished")],
                        default="scheduled",
                        max_length=10,
                    ),
                ),
                ("minute", models.PositiveSmallIntegerField(default=0)),
                ("home_goals", models.PositiveSmallIntegerField(default=0)),
                ("away_goals", models.PositiveSmallIntegerField(default=0)),
            ],
            options={
                "verbose_name_plural": "matches",
                "ordering": ["kickoff", "id"],
            },
        ),
    ]
