import random

import pytest
from django.apps import apps
from django.db import connection
from django.db.models import JSONField
from django.test.utils import CaptureQueriesContext

from scheduled_actions.engine import ExactJSONField, Row, clock
from scheduled_actions.models import ActionInstance
from scheduled_actions.monitoring.health import Report
from tests.site.actions import quiet


def register(name, parameters):
    return ActionInstance.objects.register(name=name, action=quiet, parameters=parameters)


def test_every_json_column_is_exact():
    fields = [field for model in apps.get_models() if issubclass(model, Row) for field in model._meta.fields]
    assert {type(field) for field in fields if isinstance(field, JSONField)} == {ExactJSONField}


def test_numbers_come_back_as_they_went_in(db):
    numbers = {"floats": [random.Random(seed).random() * 1000 for seed in range(1000)], "long": 2**70 + 1}
    register("numbers", numbers)
    assert ActionInstance.objects.get().parameters == numbers


@pytest.mark.parametrize("lookup", [{"parameters": {"a": 1}}, {"parameters__a": 1}, {"parameters__has_key": "a"}])
def test_json_lookups_work(db, lookup):
    wanted = register("wanted", {"a": 1})
    register("other", {"b": 1})
    assert ActionInstance.objects.get(**lookup) == wanted


def test_monitoring_reads_no_parameters_and_large_ones_can_be_sorted(db):
    register("large", {"text": "x" * 400_000})
    ActionInstance.objects.update(failing_since=clock.now())
    with CaptureQueriesContext(connection) as queries:
        report = Report()
        assert "failing" in [problem.kind for problem in report.problems]
        assert report.metrics()
    assert not [query for query in queries if "parameters" in query["sql"]]
    assert len(ActionInstance.objects.order_by("failing_since")) == 1
