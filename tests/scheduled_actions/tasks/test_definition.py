import asyncio
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from functools import partial
from uuid import uuid4
from zoneinfo import ZoneInfo

import pytest
from asgiref.sync import async_to_sync
from django.contrib.auth.models import User
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext

from scheduled_actions import Concurrency, task
from scheduled_actions.models import Execution, Job
from scheduled_actions.testing import drain
from tests.site.actions import register
from tests.site.queued import add, began, undecorated

pytestmark = pytest.mark.django_db
received = []
BERLIN = ZoneInfo("Europe/Berlin")


@task
def keep(first=None, /, *rest, self=None, **more):
    received.append((first, rest, self, more))


@task
async def double(number):
    await asyncio.sleep(0)
    return 2 * number


def generator():
    yield


def test_calling_a_task_just_runs_it():
    assert (add(1, second=2), add.__name__, Execution.objects.count()) == (3, "add", 0)


@pytest.mark.parametrize(
    "value",
    [
        {"a": [1, 2.5, None, True, "é"], "big": 2**80},
        uuid4(),
        Decimal("1.10"),
        date(2030, 1, 2),
        datetime.fromisoformat("2030-01-02 03:04:05.000006"),
        datetime(2030, 1, 2, tzinfo=UTC),
        datetime(2030, 10, 27, 2, 30, tzinfo=BERLIN, fold=1),
        datetime(2030, 3, 31, 2, 30, tzinfo=BERLIN),
        timedelta(days=-99_999_999, microseconds=1),
        [{"deep": [Decimal("NaN")]}],
        {"$type": "UUID", "value": "text", "zone": date(2030, 1, 2)},
    ],
    ids=lambda value: type(value).__name__,
)
def test_arguments_arrive_as_they_were_sent(value):
    keep.enqueue(value, value, self=value, first=value)
    drain()
    assert repr(received.pop()) == repr((value, (value,), value, {"first": value}))


def test_an_execution_has_its_arguments_by_name():
    execution = add.using(queue="sums", priority=2, key=7).enqueue(1, second=2)
    stored = Execution.objects.get()
    assert execution == stored
    for each in (execution, stored):
        assert (each.action, each.status) == ("tests.site.queued.add", "queued")
        assert (each.parameters, each.task) == ({"first": 1, "second": 2}, {"queue": "sums", "priority": 2, "key": "7"})


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: add.enqueue(), "missing a required argument: 'first'"),
        (lambda: add.enqueue(1, third=2), "unexpected keyword argument 'third'"),
        (lambda: add.enqueue(User(pk=1)), "first holds a User.*primary key"),
        (lambda: add.enqueue({1: 2}), "keys are text"),
        (lambda: add.enqueue(float("nan")), "nan"),
        (lambda: add.enqueue("x" * 1_000_001), "too large"),
        (lambda: add.enqueue((loop := [], loop.append(loop))), "nested too deeply"),
        (lambda: add.enqueue_many([(1,), ()]), "missing a required argument"),
        (lambda: add.enqueue_many([1, 2]), "tuple of arguments"),
        (lambda: add.enqueue_many(["ab"]), "tuple of arguments"),
        (lambda: add.using(delay=-1), "delay"),
        (lambda: add.using(countdown=60), "no option countdown. It takes delay"),
        (lambda: add.using(priority="high"), "priority"),
        (lambda: add.using(queue=" "), "queue is required"),
        (lambda: add.using(key=""), "key is required"),
        (lambda: add.using(key=User(pk=1)), "key must be text"),
        (lambda: add.using(concurrency=Concurrency.REJECT), "give a key="),
        (lambda: add.using(key="a", concurrency="never"), "REJECT, QUEUE, ALLOW or REPLACE"),
        (lambda: task(lambda: None), "module-level"),
        (lambda: task(partial(undecorated)), "module-level"),
        (lambda: task("mail"), "by keyword"),
        (lambda: task(generator), "generator"),
        (lambda: task(add.function), "a task already"),
        (lambda: task(retry=3)(undecorated), "must be a Retry"),
        (lambda: task(rate="fast")(undecorated), "rate"),
        (lambda: task(timeout=0)(undecorated), "timeout"),
        (lambda: task(max_retries=3)(undecorated), "no option max_retries"),
    ],
)
def test_a_bad_call_is_refused_with_its_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
    assert not Execution.objects.exists()


def test_enqueue_many_returns_the_executions_in_order():
    executions = add.enqueue_many(each for each in [(1,), [2, 3], {"first": 4, "second": 5}])
    drain()
    assert [execution.wait() for execution in executions] == [1, 5, 9]
    assert add.enqueue_many([]) == []


def test_a_rollback_takes_the_task_with_it():
    with transaction.atomic():
        add.enqueue(1)
        add.using(key="a").enqueue_many([(1,), (2,)])
        transaction.set_rollback(True)
    assert not Execution.objects.exists()
    assert not Job.objects.exists()


@pytest.mark.parametrize("options", [{}, {"key": "a"}, {"delay": 5}])
def test_enqueue_is_one_statement_on_postgresql_and_two_elsewhere(options):
    add.enqueue(1)
    with CaptureQueriesContext(connection) as queries:
        add.using(**options).enqueue(1)
    inserts = [query for query in queries if "INSERT" in query["sql"]]
    assert len(inserts) == (1 if connection.vendor == "postgresql" else 2)
    assert not [query for query in queries if "FOR UPDATE" in query["sql"]]


def test_the_awaitable_calls_queue_work():
    instance = register()

    async def ask():
        return [await double.aenqueue(2), *await double.aenqueue_many([(3,)]), await instance.aexecute({"a": 1})]

    first, second, third = async_to_sync(ask)()
    drain()
    third.wait()
    assert (first.wait(), second.wait(), third.parameters) == (4, 6, {"a": 1})


@pytest.mark.parametrize("kind", ["task:", "function:"])
def test_a_row_cannot_name_a_function_that_is_not_decorated(kind):
    execution = add.enqueue(1)
    Job.objects.update(code=f"{kind}tests.site.queued.undecorated", payload='{"action":"","slot":"","parameters":{}}')
    drain()
    execution.refresh_from_db()
    assert (began(), execution.status) == ([], "queued")
