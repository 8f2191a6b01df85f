from django.urls import path

from scheduled_actions.monitoring import views

app_name = "paceline_monitoring"
urlpatterns = [path("health", views.health, name="health"), path("metrics", views.metrics, name="metrics")]
