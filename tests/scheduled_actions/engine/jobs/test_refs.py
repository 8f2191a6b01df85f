import pytest

from scheduled_actions.engine import Ref


def test_a_ref_is_stored_as_its_kind_and_id():
    assert str(Ref("execution", 7)) == "execution:7" == Ref.prefix("execution") + "7"
    assert Ref.parse("execution:7") == Ref("execution", 7)
    assert [Ref.kind_of(stored) for stored in ("pollrequest:7", None)] == ["pollrequest", None]


@pytest.mark.parametrize("stored", [None, "", "7", ":7", "unit:", "unit:x"])
def test_what_names_no_row_is_refused(stored):
    with pytest.raises(ValueError, match="does not name a row"):
        Ref.parse(stored)
