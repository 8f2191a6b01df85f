import json
from importlib import import_module
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.db import OperationalError, connection

from scheduled_actions.engine import Job, internal_jobs, queue, registry
from scheduled_actions.engine.models import MissingCode
from scheduled_actions.testing import advance, drain

pytestmark = pytest.mark.django_db
migration = import_module("scheduled_actions.migrations.0003_name_internal_jobs")
EDITOR = SimpleNamespace(connection=connection)
MAIL = {"subject": "Late", "body": "", "to": ["ops@example.com"], "cc": []}


def store(code, payload, lane="chores"):
    queue.enqueue(lane, [{"code": code, "payload": json.dumps(payload)}])


@pytest.fixture(autouse=True)
def _own_registry(monkeypatch):
    monkeypatch.setattr(registry, "internal_jobs", dict(registry.internal_jobs))


def test_a_job_is_stored_under_its_name_and_tried_again_if_it_raises():
    calls = []

    @registry.internal_job("count")
    def count(number):
        calls.append(number)
        if len(calls) == 1:
            raise OSError

    internal_jobs.later(count, number=7)
    drain()
    assert list(Job.objects.values_list("code", "tries")) == [("count", 1)]
    advance(15)
    assert calls == [7, 7]
    assert not Job.objects.exists()


@pytest.mark.parametrize("in_a_list", [False, True])
def test_a_shortage_postpones_a_job_and_is_no_failure(caplog, in_a_list):
    calls = []

    @registry.internal_job("count")
    def count(number):
        calls.append(number)
        if calls == [6, 7]:
            raise OperationalError("The connection was lost.")

    if in_a_list:
        internal_jobs.each(count, [6, 7])
    else:
        internal_jobs.later(count, number=6), internal_jobs.later(count, number=7)
    advance(5)
    assert (calls, Job.objects.count()) == ([6, 7, 7], 0)
    assert [vars(record).get("event.action") for record in caplog.records] == ["job.postponed"]


def test_two_functions_cannot_share_a_name():
    with pytest.raises(ValueError, match="already"):
        registry.internal_job("send-action-mail")(print)


def test_arguments_that_only_newer_code_knows_are_ignored(mailoutbox):
    store("send-action-mail", MAIL | {"reply_to": []})
    drain()
    assert [mail.to for mail in mailoutbox] == [MAIL["to"]]


def test_a_job_with_an_unknown_name_is_left_to_other_clusters():
    store("from-a-newer-version", {})
    drain()
    assert Job.objects.ready().get().tries == 0


def test_the_migration_gives_every_stored_path_a_registered_name():
    for path in migration.NAMES:
        store(path, {})
        MissingCode.objects.create(cluster=1, code=path)

    migration.to_names(apps, EDITOR)
    for model in (Job, MissingCode):
        assert len(set(model.objects.values_list("code", flat=True)) & set(registry.internal_jobs)) == 5

    migration.to_paths(apps, EDITOR)
    assert set(Job.objects.values_list("code", flat=True)) == set(migration.NAMES)


def test_a_mail_stored_under_its_path_is_sent_after_the_migration(mailoutbox):
    store("scheduled_actions.running.health.send_mail", MAIL)
    migration.to_names(apps, EDITOR)
    drain()
    assert [mail.to for mail in mailoutbox] == [MAIL["to"]]
