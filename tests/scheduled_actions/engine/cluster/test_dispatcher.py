from types import SimpleNamespace
from unittest import mock

import pytest
from django.db import OperationalError

from scheduled_actions.engine.cluster import dispatcher, member
from scheduled_actions.engine.cluster.board import Board


@pytest.mark.parametrize(("code", "levels"), [(1213, ["WARNING"]), (2013, ["ERROR"])], ids=["deadlock", "outage"])
def test_a_deadlock_is_tried_again_and_only_an_outage_is_an_error(monkeypatch, caplog, code, levels):
    watchdog = SimpleNamespace(timed=lambda work: work())
    monkeypatch.setattr(member, "_current", member.Member(Board(1, "test", 1), watchdog, None))
    monkeypatch.setattr(dispatcher, "Listener", mock.Mock())
    monkeypatch.setattr(dispatcher.db, "discard_connection", mock.Mock())

    assert dispatcher.Dispatcher(None).attempt(mock.Mock(side_effect=OperationalError(code, "refused"))) is None

    assert [record.levelname for record in caplog.records] == levels
