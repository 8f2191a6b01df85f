import logging
from datetime import timedelta
from typing import Any
from unittest import mock

from django.test import TestCase

from pulling.models import ScheduledPull
from pulling.testing import SentRequest, respond
from scheduled_actions.testing import advance, now, start_cluster
from testproject.customers.connecting import connect
from testproject.customers.feeds import Shops
from testproject.customers.models import Order, Report

TOKEN = {"access_token": "access", "expires_in": 5}


class CustomerTests(TestCase):
    def setUp(self) -> None:
        logging.disable()
        self.addCleanup(logging.disable, logging.NOTSET)
        self.numbers = [1, 2, 3]
        self.changed_at = now() - timedelta(hours=1)
        self.enterContext(mock.patch("requests.post", self.token))
        self.enterContext(respond({"/orders": self.orders}))
        start_cluster()
        ScheduledPull.objects.all().cancel()  # The scores' own.
        connect("ash", "<b>Ash</b>", "good")
        connect("birch", "Birch", "good")

    def token(self, url: str, data: dict[str, str], timeout: int) -> mock.Mock:
        if data["refresh_token"] == "good":
            return mock.Mock(status_code=200, json=lambda: TOKEN)
        return mock.Mock(status_code=400, json=lambda: {"error": "invalid_grant"})

    def orders(self, request: SentRequest) -> dict[str, Any]:
        order = {"status": "placed", "price": {"total": "2.50"}, "updated_at": self.changed_at.isoformat()}
        return {"results": [order | {"id": number} for number in self.numbers], "next": None}

    def report_after(self, seconds: int) -> list[str]:
        self.client.post("/customers")
        advance(seconds)
        return Report.objects.get().text.splitlines()

    def test_the_nightly_sync_removes_deleted_orders_and_reports(self) -> None:
        advance(1)
        self.numbers.pop()
        advance(3)
        assert Order.objects.count() == 6
        assert self.report_after(1) == [
            "2 of 2 customers synced.",
            "<b>Ash</b>: 2 orders, €5.00",
            "Birch: 2 orders, €5.00",
        ]
        page = self.client.get("/customers")
        self.assertContains(page, "&lt;b&gt;Ash&lt;/b&gt;: 2 orders")
        self.assertNotContains(page, "<b>Ash")

    def test_a_revoked_customer_is_named_in_the_report_and_catches_up_once_reconnected(self) -> None:
        connect("birch", "Birch", "withdrawn")
        ScheduledPull.objects.all().cancel()
        summary, _, birch = self.report_after(35)
        assert (summary, birch) == ("1 of 2 customers synced.", "Birch: could not be synced")
        self.assertContains(self.client.get("/customers"), "invalid_grant")

        connect("birch", "Birch", "good")
        advance(1)
        assert (Shops.for_account("birch").status, Order.objects.filter(customer="birch").count()) == ("open", 3)
