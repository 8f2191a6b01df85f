"""Mail to owners, through Django's SMTP backend and a real server."""

import socket
from email import message_from_bytes, policy

import pytest
from aiosmtpd.controller import Controller

from scheduled_actions.testing import advance, drain
from tests.site.actions import register

pytestmark = pytest.mark.django_db


class Mailbox:
    def __init__(self):
        self.received, self.refusals = [], []

    async def handle_DATA(self, server, session, envelope):
        if self.refusals:
            return self.refusals.pop()
        self.received.append((envelope, message_from_bytes(envelope.content, policy=policy.default)))
        return "250 OK"


@pytest.fixture
def mailbox(settings):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = Controller(mailbox := Mailbox(), "127.0.0.1", port, server_hostname="localhost", ready_timeout=60)
    server.start()
    settings.EMAIL_BACKEND = "django.core.mail.backends.smtp.EmailBackend"
    settings.EMAIL_HOST, settings.EMAIL_PORT, settings.SERVER_EMAIL = "127.0.0.1", port, "site@example.com"
    yield mailbox
    server.stop()


def test_owners_and_watchers_get_the_failure_and_the_recovery_whatever_the_instance_is_called(mailbox):
    instance = register(name="Zürich\nBcc: eve@example.com", owners="ops@example.com", watchers="team@example.com")
    for fail in (1, 1, 0):
        instance.execute({"fail": fail})
        drain(raise_errors=False)

    (envelope, failure), (_, recovery) = mailbox.received
    assert (envelope.mail_from, envelope.rcpt_tos) == ("site@example.com", ["ops@example.com", "team@example.com"])
    assert (failure["To"], failure["Cc"], failure["Bcc"]) == ("ops@example.com", "team@example.com", None)
    assert failure["Subject"].strip() == "[Django] Zürich Bcc: eve@example.com is failing"
    assert "try 1 failed" in failure.get_content()
    assert recovery["Subject"].endswith("has recovered")


def test_mail_that_the_server_puts_off_is_sent_later_and_once(mailbox):
    mailbox.refusals.append("451 Try again later")
    register(owners="ops@example.com", parameters={"fail": 1}).execute()
    drain(raise_errors=False)
    assert (mailbox.refusals, mailbox.received) == ([], [])

    advance(600)

    assert [message["Subject"] for _, message in mailbox.received] == ["[Django] note is failing"]
