import sys

import pytest
from django.core import mail
from django.test import override_settings

from scheduled_actions import (
    IntervalTrigger,
    Retry,
)
from scheduled_actions.models import ActionInstance
from scheduled_actions.testing import advance, drain
from tests.scheduled_actions.helpers import statuses, subjects
from tests.site.actions import register

pytestmark = pytest.mark.django_db


def test_owners_and_watchers_get_one_mail_when_it_starts_failing_and_one_when_it_recovers():
    instance = register(name="night\nly", owners=["ops@example.com"], watchers="team@example.com")
    for fail in (0, 1, 1, 1, 0, 0):
        instance.execute({"fail": fail})
        drain(raise_errors=False)
    assert subjects() == ["night ly is failing", "night ly has recovered"]
    assert (mail.outbox[0].to, mail.outbox[0].cc) == (["ops@example.com"], ["team@example.com"])
    assert "try 1 failed" in mail.outbox[0].body


def test_admins_hear_of_an_instance_with_no_owners_that_is_skipped_three_times_running(settings):
    settings.ADMINS = [("Ops", "admin@example.com")]
    register(parameters={"fail": 1}, retry=Retry(times=1, delay=55), trigger=IntervalTrigger(10, times=6))
    advance(25)
    assert not mail.outbox
    advance(25)
    assert (subjects(), mail.outbox[0].to) == (["note keeps being skipped"], ["admin@example.com"])
    advance(10)
    assert subjects()[1:] == ["note has recovered"]


def test_a_mail_server_that_is_down_costs_no_execution_and_the_mail_comes_later(monkeypatch):
    instance = register(owners=["ops@example.com"], parameters={"fail": 1})
    with monkeypatch.context() as patch:
        patch.setattr(mail.EmailMessage, "send", lambda self: sys.exit("refused"))
        instance.execute()
        drain(raise_errors=False)
    assert (statuses(), subjects()) == (["failed"], [])
    advance(20)
    assert subjects() == ["note is failing"]


def test_cancelling_the_run_that_others_were_skipped_for_ends_the_count():
    instance = register(queue="elsewhere", trigger=IntervalTrigger(10, times=3))
    with override_settings(PACELINE={"QUEUES": ["default"]}):
        first = instance.execute()
        advance(35)
    assert ActionInstance.objects.get().skips == 3
    first.cancel()
    assert ActionInstance.objects.get().skips == 0


@pytest.mark.parametrize("delay", [None, 1])
def test_runs_that_a_caller_asked_for_and_that_were_skipped_are_no_failure(delay):
    instance = register(queue="elsewhere", owners="ops@example.com")
    with override_settings(PACELINE={"QUEUES": ["default"]}):
        for _ in range(4):
            instance.execute(delay=delay)
        advance(2)
    drain()

    assert sorted(statuses()) == ["completed", "skipped", "skipped", "skipped"]
    assert not mail.outbox
