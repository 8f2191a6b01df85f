from django.contrib import admin
from django.urls import include, path

import pulling.admin
import scheduled_actions.admin
import workflows.admin

own_site = admin.AdminSite(name="own")
for app in (scheduled_actions, pulling, workflows):
    app.admin.register(own_site)

urlpatterns = [
    path("admin/", admin.site.urls),
    path("own/", own_site.urls),
    path("api/", include("scheduled_actions.api.urls")),
    path("monitoring/", include("scheduled_actions.monitoring.urls")),
]
