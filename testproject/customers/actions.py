"""Each night every customer's orders are read in full, which finds the deleted ones. A report follows the last."""

from django.db.models import Count, Sum

from pulling.models import SyncRun
from scheduled_actions import CronTrigger, ExecutionContext, action, batch
from scheduled_actions.models import Batch
from testproject.customers.feeds import Orders
from testproject.customers.models import Customer, Report

NIGHTLY = "Nightly sync"


@action(name=NIGHTLY, group="Customers", trigger=CronTrigger("0 3 * * *"))
def nightly_sync(context: ExecutionContext) -> None:
    """Read all of every customer's orders, and then write a report."""
    # A revoked customer's run waits for a new token, and the timeout keeps it from holding up the report.
    with batch(NIGHTLY, then=write_report, timeout="30s"):
        for customer in Customer.objects.all():
            Orders.run(account=customer.slug, full=True)


def write_report(nightly: Batch) -> None:
    runs = SyncRun.objects.filter(full=True, status="completed", ended_at__gte=nightly.started_at)
    synced = set(runs.values_list("account", flat=True))
    lines = [f"{nightly.succeeded} of {nightly.total} customers synced."]
    for customer in Customer.objects.all():
        found = customer.orders.aggregate(count=Count("pk"), takings=Sum("total", default=0))
        figures = f"{found['count']:,} orders, €{found['takings']:,.2f}"
        lines.append(f"{customer}: {figures if customer.slug in synced else 'could not be synced'}")
    Report.objects.create(text="\n".join(lines))
