from django.contrib import admin
from django.urls import include, path

from testproject.scores import views

urlpatterns = [
    path("", views.scoreboard, {"template": "scores/page.html"}, name="scoreboard"),
    path("board", views.scoreboard, {"template": "scores/board.html"}, name="board"),
    path("", include("testproject.payments.urls")),
    path("admin/", admin.site.urls),
]
