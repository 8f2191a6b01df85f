"""A shift with no cluster behind it, for direct tests of lanes."""

from unittest.mock import Mock

from scheduled_actions.engine import Shift, lanes


class BareShift(Shift):
    active = True

    def __init__(self, lane):
        super().__init__(lanes.named(lane), 1, 1)
        self.add_thread = Mock(**{"return_value.is_abandoned.return_value": False})

    def retry_until_connected(self, work):
        return work()

    def run_user_code(self, job, code, timeout, *, cancellable=False):
        return code()

    def wait_for_work(self):
        return False
