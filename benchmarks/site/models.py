"""The harness creates these tables itself, for every tool alike."""

from django.db import models


class Numbered(models.Model):
    number = models.IntegerField(primary_key=True)

    class Meta:
        abstract = True
        managed = False

    def __str__(self):
        return str(self.number)


class Row(Numbered):
    class Meta(Numbered.Meta):
        db_table = "bench_row"


class Score(Numbered):
    events = models.IntegerField()

    class Meta(Numbered.Meta):
        db_table = "bench_score"
