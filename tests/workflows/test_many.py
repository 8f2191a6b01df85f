"""The calls for many units or events, and the awaitable ones."""

import re

import pytest
from asgiref.sync import async_to_sync
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext

import workflows
from logging_json import log_context
from scheduled_actions.models import Job
from scheduled_actions.testing import advance, drain
from tests.site.models import Write
from tests.site.workflows import Fragile, Listener
from tests.workflows.helpers import fresh, queued, started
from workflows import signals
from workflows.models import WorkUnit
from workflows.running import starting

pytestmark = [pytest.mark.django_db, pytest.mark.database]


def stored(model, *differing):
    return [
        {name: row[name] for name in row.keys() - {"id", *differing}} for row in model.objects.order_by("pk").values()
    ]


def test_start_many_stores_what_start_does():
    subject = Write.objects.create(name="subject")
    with log_context(order=7):
        workflows.start(Listener(key="k"), id="a", subject=subject)
        (unit,) = workflows.start_many(iter([Listener(key="k")]), ids=["b"], subjects=[subject])

    one, many = stored(WorkUnit, "key", "started_at", "changed_at")
    assert one == many
    one, many = stored(Job, "ref", "due_at")
    assert one == many
    assert (unit.key, unit.work, fresh(unit).subject) == ("b", Listener(key="k"), subject)


def test_an_id_that_is_stored_or_repeated_gives_the_first_unit(monkeypatch):
    monkeypatch.setattr(starting, "CHUNK", 3)
    old = started(Listener("old"), id=1)
    units = workflows.start_many([Listener(name) for name in "abcdef"], ids=[1, 2, "2", 2, None, None])

    assert [unit.work.name for unit in units] == ["old", "b", "b", "b", "e", "f"]
    assert (units[0], Job.objects.count()) == (old, 3)
    drain()
    assert [fresh(unit).status for unit in units] == ["paused"] * 6


def test_an_id_that_another_transaction_takes_meanwhile_gives_that_unit(monkeypatch):
    in_place_of = starting._in_place_of

    def after_a_rival(*units):
        monkeypatch.setattr(starting, "_in_place_of", in_place_of)
        workflows.start(Listener("rival"), id="b")
        return in_place_of(*units)

    monkeypatch.setattr(starting, "_in_place_of", after_a_rival)
    units = workflows.start_many([Listener(name) for name in "abc"], ids=list("abc"))
    assert ([fresh(unit).work.name for unit in units], Job.objects.count()) == (["a", "rival", "c"], 3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: workflows.start_many(Listener()), "works must be a list"),
        (lambda: workflows.start_many([Listener(), Listener]), "work must be an instance"),
        (lambda: workflows.start_many([Listener()], ids=[1, 2]), "ids must have 1 items, not 2"),
        (lambda: workflows.start_many([Listener(), Fragile()], ids=[1, 1]), "of another class"),
        (lambda: workflows.start_many([Listener()] * 2 + [Fragile()], ids=[1, 2, 1]), "of another class"),
        (lambda: workflows.trigger_many("ping", "abc"), "keys must be a list"),
        (lambda: workflows.trigger_many("ping", None), "keys must be a list"),
        (lambda: workflows.trigger_many("ping", [1, object()]), "key cannot be"),
        (lambda: workflows.trigger_many("@ping", []), "type may not begin"),
    ],
)
def test_a_bad_call_stores_nothing_and_leaves_the_transaction_sound(call, message, monkeypatch):
    monkeypatch.setattr(starting, "CHUNK", 2)
    with transaction.atomic():
        with pytest.raises(ValueError, match=message):
            call()
        assert (WorkUnit.objects.count(), Job.objects.count()) == (0, 0)


def test_trigger_many_wakes_queues_expires_and_counts_an_id_once():
    units = workflows.start_many([Listener(key=key) for key in ("1", "2", None)])
    drain()
    workflows.trigger_many("ping", [1, 2, None, "nobody"], "data", ids=["a", "a", None, "b"], expires=60)
    drain()

    assert ([fresh(unit).status for unit in units], queued()) == (["completed", "paused", "completed"], ["data"])
    advance(61)
    assert started(Listener(key="nobody")).status == "paused"


def test_the_statements_do_not_grow_with_a_chunk_and_each_start_is_signalled():
    heard = []

    def receive(unit, **_):
        heard.append(unit.key)

    def count(keys):
        with CaptureQueriesContext(connection) as queries:
            workflows.start_many([Listener() for _ in keys], ids=keys)
            workflows.trigger_many("other", keys)
        return sum(not re.search("SAVEPOINT|@@auto_increment", each["sql"]) for each in queries)

    many = [str(number) for number in range(starting.CHUNK)]
    signals.unit_started.connect(receive)
    try:
        assert count([]) == 0
        assert count(["a", "b"]) == count(many)
        Job.objects.exclude(lane="chores").delete()
        drain()
    finally:
        signals.unit_started.disconnect(receive)
    assert heard == ["a", "b", *many]


def test_the_awaitable_calls():
    unit = async_to_sync(workflows.astart)(Listener(key="k", times=2), id="a")
    drain()
    async_to_sync(workflows.ainform)("ping", 1, key="k")
    async_to_sync(workflows.ainform)("ping", 2, key="nobody")
    async_to_sync(workflows.atrigger)("ping", 3, key="k")
    async_to_sync(workflows.atrigger)("ping", 4, key="nobody")
    drain()
    assert (fresh(unit).key, unit.status, queued()) == ("a", "completed", [4])
