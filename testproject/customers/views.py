from dataclasses import dataclass

from django.db.models import Count, Max
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache

from pulling.models import SyncRun
from scheduled_actions.models import ActionInstance, Batch
from testproject.customers.actions import NIGHTLY
from testproject.customers.feeds import Shops
from testproject.customers.models import Customer, Order, Report


@dataclass
class Standing:
    customer: Customer
    orders: int
    newest: int
    status: str
    cause: str
    last_run: SyncRun | None


def standings() -> list[Standing]:
    rows = []
    for customer in Customer.objects.all():
        found = customer.orders.aggregate(count=Count("pk"), newest=Max("number", default=0))
        account = Shops.for_account(customer.slug)
        run = SyncRun.objects.filter(account=customer.slug, status__in=["completed", "failed"]).order_by("pk").last()
        rows.append(Standing(customer, found["count"], found["newest"], account.status, account.cause, run))
    return rows


@never_cache
def customers(request: HttpRequest) -> HttpResponse:
    nightly = ActionInstance.objects.filter(name=NIGHTLY, enabled=True).first()
    if request.method == "POST":
        if nightly:
            nightly.execute()
        return redirect("customers")
    context = {
        "standings": standings(),
        "orders": Order.objects.select_related("customer").order_by("-updated_at")[:8],
        "nightly": nightly,
        "is_queued": nightly and nightly.executions.live().exists(),
        "batch": Batch.objects.filter(name=NIGHTLY, status="running").order_by("pk").last(),
        "reports": Report.objects.all()[:3],
    }
    return render(request, "customers/page.html", context)
