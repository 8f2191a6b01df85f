from django.contrib import admin
from django.urls import include, path

from testproject.customers.views import customers
from testproject.demo.views import bad_day
from testproject.scores.views import scoreboard

urlpatterns = [
    path("", scoreboard, name="scoreboard"),
    path("customers", customers, name="customers"),
    path("bad-day", bad_day, name="bad-day"),
    path("", include("testproject.payments.urls")),
    path("admin/", admin.site.urls),
]
