from django.urls import path

from testproject.payments.views import send
from testproject.payments.workflows import WorkType

urlpatterns = [
    path("notification", send, {"type": WorkType.NOTIFICATION}),
    path("payment", send, {"type": WorkType.PAYMENT}),
    path("confirm", send, {"type": WorkType.CONFIRMATION}),
]
