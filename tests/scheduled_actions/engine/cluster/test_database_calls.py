import sys

import pytest
from django.db.backends.utils import CursorWrapper
from django.db.utils import DatabaseErrorWrapper

from scheduled_actions.engine.cluster.database_calls import call_at


@pytest.mark.parametrize(("wrapper", "arguments"), [(CursorWrapper, ["cursor", "db"]), (DatabaseErrorWrapper, ["db"])])
def test_a_thread_that_is_making_one_of_djangos_wrappers_is_not_yet_in_a_call(wrapper, arguments):
    calls, before = [], sys.getprofile()
    sys.setprofile(lambda frame, event, _: event == "call" and calls.append(call_at(frame)))
    try:
        wrapper(*arguments)
    finally:
        sys.setprofile(before)
    assert calls == [None]
