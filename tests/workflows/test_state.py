import enum
import uuid
from dataclasses import dataclass, make_dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any
from zoneinfo import ZoneInfo

import pytest

import workflows
from tests.site.models import Write
from tests.workflows.helpers import started
from workflows import Work
from workflows.models import WorkUnit

pytestmark = pytest.mark.django_db
TWICE = datetime(2030, 10, 27, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin"))


class Colour(enum.Enum):
    RED = 1


@dataclass
class Line:
    price: Decimal
    at: datetime


def holding(hint, name="value"):
    return make_dataclass("Holding", [(name, hint)], bases=(Work,), namespace={"start": lambda self: None})


@pytest.mark.parametrize(
    ("hint", "value"),
    [
        (Decimal, Decimal("0.10")),
        (datetime, TWICE),
        (date, date(2030, 1, 2)),
        (timedelta, timedelta(days=400, microseconds=1)),
        (uuid.UUID, uuid.uuid4()),
        (Colour | None, Colour.RED),
        (bytes, b"\0\xff"),
        (int, 2**70),
        (float, 1e22),
        (set[int], {1, 2}),
        (tuple[int, str], (1, "a")),
        (dict[int, Colour], {1: Colour.RED}),
        (list[Line], [Line(Decimal(1), TWICE)]),
        (Any, {"a": [None, True]}),
    ],
)
def test_fields_come_back_as_their_annotated_types(hint, value):
    unit = started(holding(hint)(value))

    assert unit.status == "completed"
    back, value = (each[0] if isinstance(each, list) else each for each in (unit.work.value, value))
    assert type(back) is type(value)
    if isinstance(value, Line):
        back, value = back.at, value.at
    assert str(back) == str(value)


@pytest.mark.parametrize(
    ("hint", "value"),
    [
        (str, 7),
        (str, None),
        (str, "\0"),
        (int, "7"),
        (float, float("nan")),
        (Any, Decimal(1)),
        (Any, object()),
        (dict, {1: 2}),
        (list, [TWICE]),
        (Write, Write()),
    ],
)
def test_a_field_that_would_not_come_back_is_refused_by_name(hint, value):
    with pytest.raises(ValueError, match=r"Holding(\.|\[')value"):
        workflows.start(holding(hint)(value))
    assert not WorkUnit.objects.exists()


def test_state_that_is_too_large_or_hides_a_method_is_refused():
    with pytest.raises(ValueError, match="too large"):
        workflows.start(holding(str)("x" * 1_000_001))
    with pytest.raises(ValueError, match=r"Holding\.sleep hides"):
        workflows.start(holding(int, "sleep")(1))


class Plain(Work):
    def __init__(self, account):
        self.account = account

    def start(self):
        pass


def test_attributes_outside_a_dataclass_are_refused():
    with pytest.raises(ValueError, match=r"Plain\.account would be lost"):
        workflows.start(Plain("alice"))
