from datetime import timedelta
from decimal import Decimal

from django.test import TestCase

import workflows
from logging_json.testing import capture
from scheduled_actions.testing import advance, drain
from testproject.payments.models import Payment
from testproject.payments.workflows import Payout, WorkType, start_standing_units


class RouteTests(TestCase):
    def setUp(self) -> None:
        start_standing_units()

    def lines_after(self, url: str) -> list[str]:
        with capture(logger="testproject.payments") as lines:
            assert self.client.get(url).status_code == 202
            drain()
        return lines.messages

    def test_a_payment_is_made_once_it_is_confirmed(self) -> None:
        assert self.lines_after("/notification?account=test") == ["Sending notification email test"]
        assert self.lines_after("/payment?account=test") == [
            "Waiting for confirmation test",
            "Sending notification email test",
        ]
        assert self.lines_after("/confirm?account=other") == []
        assert self.lines_after("/confirm?account=test") == ["Sending payment test"]
        assert Payment.objects.get().account == "test"

    def test_a_confirmation_before_the_payment_is_dropped(self) -> None:
        self.lines_after("/confirm?account=test")
        self.lines_after("/payment?account=test")
        assert not Payment.objects.exists()

    def test_the_page_shows_a_payment_waiting_and_then_made(self) -> None:
        self.assertContains(self.client.post("/payment", {"account": "<ann>"}, follow=True), "A payment was asked for")
        drain()
        self.assertContains(self.client.get("/payments"), "<article>&lt;ann&gt;</article>")
        self.assertContains(self.client.get("/confirm?account=<ann>"), "A confirmation was sent", status_code=202)
        drain()
        self.assertContains(self.client.get("/payments"), "Payment to &lt;ann&gt;")

    def test_a_route_needs_an_account(self) -> None:
        self.assertContains(self.client.get("/payment?account=%20"), "This field is required", status_code=400)


class PayoutTests(TestCase):
    def setUp(self) -> None:
        self.unit = workflows.start(Payout("alice"))
        advance(60)

    def test_an_approved_payout_pays_the_exported_balance(self) -> None:
        workflows.trigger(WorkType.APPROVAL, key="alice")
        drain()
        assert Payment.objects.get(account="alice").amount == Decimal("120.50")

    def test_a_payout_lapses_after_a_day(self) -> None:
        advance(timedelta(days=1))
        workflows.trigger(WorkType.APPROVAL, key="alice")
        drain()
        self.unit.refresh_from_db()
        assert (self.unit.status, self.unit.step, Payment.objects.count()) == ("completed", "lapsed", 0)
