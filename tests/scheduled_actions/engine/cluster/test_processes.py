import os
import subprocess

import pytest

from scheduled_actions.engine.cluster import processes


@pytest.fixture(autouse=True)
def _unmarked_afterwards():
    yield
    os.environ.pop(processes.MARK, None)


def inherited(**options):
    return subprocess.check_output(["printenv", processes.MARK], text=True, **options).strip()


def test_a_child_inherits_the_latest_mark_however_it_gets_its_environment():
    for mark in (processes.mark_of(2**62, 2**62, 2**63 - 1), "1:2:3:"):
        processes.mark_children(mark)
        assert inherited() == inherited(env=os.environ | {"MORE": "1"}) == mark


def test_marks_go_on_after_user_code_has_restored_the_environment():
    processes.mark_children("1:2:3:")
    os.environ.update(dict(os.environ))
    processes.mark_children("1:2:4:")
    assert inherited() == "1:2:4:"
