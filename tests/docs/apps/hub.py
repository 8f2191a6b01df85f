"""Tests of docs/guides/customers.md, which are added to the `tests.py` of its app."""

from django.core import mail
from django.test import TestCase
from hub.customers import add, change_token, remove
from hub.feeds import GitHub
from hub.models import Customer, Issue

from pulling.testing import respond
from scheduled_actions.models import ActionInstance
from scheduled_actions.testing import drain, start_cluster


def github(request):
    if request.headers["Authorization"] == "Bearer refused":
        return 401
    return [{"id": 1, "title": "It hangs", "updated_at": "2025-03-01T09:00:00Z"}]


class NightlyTest(TestCase):
    def test_the_report_names_the_customer_that_failed(self):
        start_cluster()
        ann, bob, gone = add("good"), add("refused"), add("good")
        remove(gone)
        deleted = add("good").pk
        Customer.objects.filter(pk=deleted).delete()
        with respond({"/issues": github}):
            drain()
        assert "the customer is gone" in GitHub.for_account(deleted).cause
        ActionInstance.objects.get(name="nightly").execute()
        with respond({"/issues": github}):
            drain()
        assert Issue.objects.get().customer == ann
        assert mail.outbox[-1].subject == "1 of 2 customers synced"
        assert f"Customer {bob.pk}:" in mail.outbox[-1].body
        assert "the token was refused" in mail.outbox[-1].body

        change_token(bob, "good")
        with respond({"/issues": github}):
            drain()
        assert Issue.objects.filter(customer=bob).exists()
