"""Tests of the recipe in docs/accounts.md, which become the `tests.py` of its app."""

from unittest import mock

from crm.connecting import connect, disconnect
from crm.feeds import Crm
from crm.models import Contact, Grant
from django.test import TestCase

from pulling.models import QueuedPull
from pulling.testing import respond
from scheduled_actions.testing import drain


def token_endpoint(status, **body):
    return mock.patch("requests.post", return_value=mock.Mock(status_code=status, json=lambda: body))


class ContactsTest(TestCase):
    def test_contacts_are_pulled_with_the_customers_token(self):
        connect(7, "first")
        page = {"results": [{"id": 1, "name": "Ann"}], "next": None}
        token = token_endpoint(200, access_token="access", refresh_token="second", expires_in=3600)
        with token, respond({"/contacts/": page}) as sent:
            drain()
        assert sent[0].headers["Authorization"] == "Bearer access"
        assert (Contact.objects.get().customer, Grant.objects.get().refresh_token) == ("7", "second")

    def test_the_pulls_of_a_revoked_account_wait_until_it_is_removed(self):
        connect(7, "stale")
        with token_endpoint(400, error="invalid_grant"):
            drain()
        assert (Crm.for_account(7).status, QueuedPull.objects.count()) == ("disabled", 1)
        disconnect(7)
        assert not QueuedPull.objects.exists()
