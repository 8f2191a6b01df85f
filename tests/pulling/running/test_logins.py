import math
from unittest.mock import Mock

from pulling.running.logins import Login, Logins
from scheduled_actions.engine import clock, queue
from tests.site.customers import Tenants


def test_an_overdue_login_keeps_its_turn_while_pulls_keep_its_worker_alive(monkeypatch):
    monkeypatch.setattr(clock, "stand_in", lambda: 0)
    logins, shift = Logins(in_background=lambda work: None), Mock()
    login = Login(queue.NO_JOB, Tenants.dotted_path, Tenants, "", None, begun_at=-math.inf)
    shift.retry_until_connected.return_value = [login]
    logins.add([login])
    assert (logins.advance(shift, leaving=False, has_pulls=True), shift.retire_worker.called) == ([], True)
    assert logins.advance(shift, leaving=False, has_pulls=False) == [login]
    assert isinstance(login.outcome, TimeoutError)
