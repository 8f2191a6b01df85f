import pytest
from django.http import QueryDict
from hypothesis import given, settings
from hypothesis import strategies as st

from scheduled_actions.engine.storable import JSON_DEPTH, as_json, check_json
from scheduled_actions.models import ActionInstance
from tests.site.actions import quiet


def nested(depth):
    return {"a": nested(depth - 1)} if depth else 1


@pytest.mark.parametrize(
    ("value", "words"),
    [
        ({"a": [float("inf")]}, r"data\['a'\]\[0\] is inf"),
        ({1: 2}, "keys are text"),
        ("\0", "NUL"),
        (nested(JSON_DEPTH + 1), "nested too deeply"),
        (["é" * 1000] * 600, "too large"),
        (10**5000, "too large"),
    ],
    ids=range(6),
)
def test_what_cannot_be_stored_is_refused_with_its_place(value, words):
    with pytest.raises(ValueError, match=words):
        check_json(value, "data")


@pytest.mark.django_db
@pytest.mark.parametrize("value", [nested(JSON_DEPTH), {"text": "é😀'\"\\%s " * 50_000}, {"big": 2**200}], ids=range(3))
def test_a_value_at_the_limits_comes_back_whole(value):
    instance = ActionInstance.objects.register(name="😀" * 200, action=quiet, parameters=value)
    assert instance.execute().parameters == value


anything = st.recursive(
    st.none() | st.floats() | st.integers() | st.binary() | st.text(st.characters()) | st.decimals() | st.datetimes(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text() | st.integers() | st.binary(), inner),
    max_leaves=8,
)


@settings(derandomize=True, max_examples=150, deadline=None)
@given(anything)
def test_any_result_can_be_made_storable(value):
    stored = as_json(value)
    assert check_json(stored, "result") is stored


@pytest.mark.django_db
def test_form_data_is_stored_as_it_was_checked():
    execution = ActionInstance.objects.register(name="form", action=quiet).execute({"form": QueryDict("a=%00&a=ok")})
    execution.refresh_from_db()
    assert execution.parameters == {"form": {"a": "ok"}}
