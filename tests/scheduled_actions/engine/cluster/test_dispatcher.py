from types import SimpleNamespace
from unittest import mock

import pytest
from django.db import OperationalError

from scheduled_actions.engine.cluster import child, dispatcher
from scheduled_actions.engine.cluster.shared_state import SharedState


@pytest.fixture
def attempt(monkeypatch):
    watchdog = SimpleNamespace(timed=lambda work: work())
    monkeypatch.setattr(child, "_current", child.ChildProcess(SharedState(1, "test", 1), watchdog, None))
    monkeypatch.setattr(dispatcher, "Listener", mock.Mock())
    monkeypatch.setattr(dispatcher.db, "discard_connection", mock.Mock())
    return dispatcher.Dispatcher(None).attempt


@pytest.mark.parametrize(("code", "levels"), [(1213, ["WARNING"]), (2013, ["ERROR"])], ids=["deadlock", "outage"])
def test_a_deadlock_is_tried_again_and_only_an_outage_is_an_error(attempt, caplog, code, levels):
    assert attempt(mock.Mock(side_effect=OperationalError(code, "refused"))) is None

    assert [record.levelname for record in caplog.records] == levels


@pytest.mark.parametrize("error", [MemoryError(), OperationalError("refused")], ids=["no message", "message"])
def test_an_error_that_repeats_is_logged_once(attempt, caplog, error):
    for _ in range(3):
        attempt(mock.Mock(side_effect=error))

    assert [record.levelname for record in caplog.records] == ["ERROR"]
