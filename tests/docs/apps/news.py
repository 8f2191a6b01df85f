"""Tests of docs/guides/celery.md, which are added to the `tests.py` of its app."""

from django.contrib.auth.models import User
from django.core import mail
from django.test import TestCase

from scheduled_actions.models import ActionInstance
from scheduled_actions.testing import drain, start_cluster


class DigestTest(TestCase):
    def test_the_report_follows_the_digest(self):
        User.objects.create_user("ann", "ann@example.com")
        start_cluster()
        ActionInstance.objects.get(name="digest").execute()
        drain()
        assert [message.body for message in mail.outbox] == ["This week...", "1 sent, 0 failed"]
