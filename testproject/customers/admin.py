from django.contrib import admin

from testproject.customers.models import Order, Report


@admin.register(Order)
class OrderAdmin(admin.ModelAdmin):
    list_display = ["__str__", "customer", "status", "total", "updated_at"]
    list_filter = ["customer", "status"]


admin.site.register(Report)
