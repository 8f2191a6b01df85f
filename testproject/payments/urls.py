from django.urls import path

from testproject.payments.views import payments, send
from testproject.payments.workflows import WorkType

urlpatterns = [
    path("payments", payments, name="payments"),
    path("notification", send, {"type": WorkType.NOTIFICATION}, name="notification"),
    path("payment", send, {"type": WorkType.PAYMENT}, name="payment"),
    path("confirm", send, {"type": WorkType.CONFIRMATION}, name="confirm"),
]
