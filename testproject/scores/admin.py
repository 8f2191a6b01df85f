from django.contrib import admin

from testproject.scores.models import Match


@admin.register(Match)
class MatchAdmin(admin.ModelAdmin):
    list_display = ["__str__", "round", "status", "minute", "home_goals", "away_goals"]
    list_filter = ["status"]
    search_fields = ["home", "away"]
