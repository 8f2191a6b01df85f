"""Each customer is an account of one provider, with its own token, limit and bookmark."""

import requests
from django.conf import settings

from pulling import Credentials, Provider, Retry, Revoked, Since, Sync, paging
from testproject.customers.models import Customer, Order


class Shops(Provider):
    base_url = settings.SHOPS_URL
    rate = "50/s"  # Over all customers.
    account_rate = "20/s"  # For each.

    def credentials(self) -> Credentials:
        customer = Customer.objects.filter(slug=self.account).first()
        if customer is None:
            raise Revoked("the customer has not connected")
        form = {"grant_type": "refresh_token", "refresh_token": customer.refresh_token}
        answer = requests.post(f"{self.base_url}/token", data=form, timeout=10)
        if answer.status_code == 400 and answer.json().get("error") == "invalid_grant":
            raise Revoked("the refresh token was refused (invalid_grant)")
        answer.raise_for_status()
        token = answer.json()
        return Credentials(headers={"Authorization": f"Bearer {token['access_token']}"}, ttl=token["expires_in"] * 0.9)


class Orders(Sync):
    provider = Shops
    path = "/orders"
    records = "results"
    paging = paging.Cursor("next", param="after")
    model = Order
    scope = {"customer": "account"}
    key = "number"
    fields = {"number": "id", "status": "status", "total": "price.total", "updated_at": "updated_at"}
    since = Since("updated_at", param="since", overlap=5)
    missing = "delete"
    # Both are short, for a visitor who is watching. By default the waits between tries grow to ten minutes.
    retry = Retry(times=100, delay=1, max_delay=3)
    stale_after = 15
