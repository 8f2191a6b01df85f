from django.db import transaction

from testproject.customers.feeds import Orders, Shops
from testproject.customers.models import Customer


@transaction.atomic
def connect(slug: str, name: str, refresh_token: str) -> None:
    """What an OAuth callback calls: for a new customer, and for one whose access was revoked."""
    Customer.objects.update_or_create(slug=slug, defaults={"name": name, "refresh_token": refresh_token})
    account = Shops.for_account(slug)
    account.forget_credentials()
    account.enable()
    Orders.schedule(account=slug, every=3)
