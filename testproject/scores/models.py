from django.db import models


class Match(models.Model):
    class Status(models.TextChoices):
        SCHEDULED = "scheduled"
        LIVE = "live"
        FINISHED = "finished"

    id = models.PositiveIntegerField(primary_key=True, help_text="The provider's number for the match.")
    competition = models.CharField(max_length=200)
    round = models.CharField(max_length=200, blank=True)
    home = models.CharField(max_length=200)
    away = models.CharField(max_length=200)
    kickoff = models.DateTimeField(null=True, blank=True, help_text="Empty when the match is not to be played.")
    status = models.CharField(max_length=10, choices=Status, default=Status.SCHEDULED)
    minute = models.PositiveSmallIntegerField(default=0)
    home_goals = models.PositiveSmallIntegerField(default=0)
    away_goals = models.PositiveSmallIntegerField(default=0)

    class Meta:
        ordering = ["kickoff", "id"]
        verbose_name_plural = "matches"

    def __str__(self) -> str:
        return f"{self.home} v {self.away}"

    @property
    def goals(self) -> int:
        return self.home_goals + self.away_goals
