"""The supervisor against real processes, with a clock that the test moves."""

import os
import signal
import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

from scheduled_actions.engine import StopReason
from scheduled_actions.engine.cluster import processes, shared_state, supervisor
from scheduled_actions.engine.cluster.sentinel_log import SentinelLog
from scheduled_actions.engine.cluster.shared_state import SharedState
from scheduled_actions.engine.jobs.claiming import new_token
from tests.support.cluster import wait_for

GRACE, LEASE = 2, 4
# Says when it is ready, and each time that it is signalled. It never stops by itself.
STUBBORN = """
import os, signal, time
signal.signal(signal.SIGUSR1, lambda *_: os.write(1, b"signalled\\n"))
os.write(1, b"ready\\n")
time.sleep(60)
"""


class Scene:
    def __init__(self, monkeypatch):
        self.now = time.monotonic()
        for module in (supervisor, shared_state):
            monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: self.now))
        self.shared = SharedState(new_token(), "test", 1)
        self.started = []
        self.process, self.dispatcher = self.start(), self.start()
        self.worker = self.shared.workers[0]
        self.worker.assign("actions", 7, 0)
        self.worker.pid, self.worker.begun = self.process.pid, True
        self.thread = self.worker.threads[0]
        self.supervisor = supervisor.Supervisor(self.shared, SentinelLog())

    def start(self, **environment):
        command = [sys.executable, "-S", "-c", STUBBORN]
        self.started.append(process := subprocess.Popen(command, stdout=subprocess.PIPE, env=os.environ | environment))
        assert process.stdout.readline() == b"ready\n"
        return process

    def run_for(self, seconds, step=0.25):
        for _ in range(round(seconds / step)):
            self.now += step
            self.supervisor.tick(self.dispatcher.pid)


@pytest.fixture
def scene(monkeypatch, settings):
    settings.PACELINE = {"STOP_GRACE": GRACE, "LEASE": LEASE}
    scene = Scene(monkeypatch)
    yield scene
    for process in scene.started:
        process.kill()
        process.communicate()


def was_killed(process):
    return process.wait(10) == -signal.SIGKILL


def survived(process):
    process.terminate()
    process.send_signal(signal.SIGCONT)
    return process.wait(10) == -signal.SIGTERM


@pytest.mark.parametrize("timeout", [None, 30])
def test_code_within_its_deadline_is_left_alone(scene, timeout):
    scene.thread.begin(1, timeout)
    scene.run_for(29)
    assert not scene.thread.stop_reason()
    assert not scene.worker.ending
    assert survived(scene.process)


def test_a_worker_does_nothing_more_while_its_children_are_being_killed(scene, monkeypatch):
    def kill_marked(mark, parent):
        wait_for(lambda: processes.is_suspended(parent))
        scene.thread.end()

    monkeypatch.setattr(processes, "kill_marked", kill_marked)
    scene.thread.begin(1, 1)
    scene.run_for(GRACE + 2)
    assert not scene.thread.job
    assert was_killed(scene.process)


def test_code_past_its_deadline_is_signalled_and_spared_if_it_stops(scene):
    scene.thread.begin(1, 3)
    scene.run_for(3.5)
    assert scene.process.stdout.readline() == b"signalled\n"
    assert (scene.thread.stop_reason(), scene.worker.ending) == (StopReason.TIMED_OUT, True)

    scene.thread.end()
    scene.run_for(2 * GRACE)
    assert survived(scene.process)


def test_code_that_does_not_stop_is_killed_with_the_processes_of_its_shift_alone(scene):
    ours, anothers = (
        scene.start(**{processes.MARK: processes.mark_of(scene.shared.cluster, shift, 1)}) for shift in (7, 77)
    )
    scene.thread.begin(1, 1)
    scene.run_for(1 + GRACE + 0.75)
    assert was_killed(scene.process)
    assert was_killed(ours)
    assert survived(anothers)


def test_a_handler_thread_has_a_deadline_of_its_own(scene):
    scene.worker.extra_threads = 1
    scene.worker.threads[1].begin(2, 1)
    scene.thread.begin(1, None)
    scene.run_for(1.5)
    assert [thread.stop_reason() for thread in scene.worker.threads[:2]] == [StopReason.NONE, StopReason.TIMED_OUT]


def test_a_cancelled_job_stays_cancelled_past_its_deadline(scene):
    scene.thread.begin(1, 1)
    scene.thread.request_stop(scene.thread.run_number, StopReason.CANCELLED)
    scene.run_for(1.5)
    assert scene.process.stdout.readline() == b"signalled\n"
    assert scene.thread.stop_reason() == StopReason.CANCELLED


def test_a_late_request_to_stop_does_not_hit_the_next_job(scene):
    scene.thread.begin(1, None)
    first = scene.thread.run_number
    scene.thread.begin(2, None)
    scene.thread.request_stop(first, StopReason.CANCELLED)
    scene.run_for(2 * GRACE)
    assert not scene.worker.ending
    assert survived(scene.process)


@pytest.mark.parametrize(("seconds", "outcome"), [(LEASE - 1, survived), (LEASE + 2, was_killed)])
def test_a_suspended_worker_is_killed_after_a_lease(scene, seconds, outcome):
    scene.process.send_signal(signal.SIGSTOP)
    wait_for(lambda: processes.is_suspended(scene.process.pid))
    scene.run_for(seconds)
    assert outcome(scene.process)


@pytest.mark.parametrize(("seconds", "outcome"), [(9, survived), (12, was_killed)])
def test_a_worker_that_never_begins_its_task_is_killed(scene, seconds, outcome):
    scene.worker.begun = False
    scene.run_for(seconds)
    assert outcome(scene.process)


@pytest.mark.parametrize(("makes_a_pass", "outcome"), [(True, survived), (False, was_killed)])
def test_a_dispatcher_that_stands_still_is_killed(scene, makes_a_pass, outcome):
    scene.run_for(100)
    if makes_a_pass:
        scene.shared.status.last_pass_at = scene.now
    scene.run_for(100)
    assert outcome(scene.dispatcher)


def test_time_for_which_the_whole_cluster_was_suspended_counts_against_no_deadline(scene):
    scene.thread.begin(1, 5)
    scene.run_for(2)
    scene.run_for(3600, step=3600)
    scene.run_for(2)
    assert not scene.thread.stop_reason()
    scene.run_for(1)
    assert scene.thread.stop_reason() == StopReason.TIMED_OUT


def test_time_for_which_the_whole_cluster_was_suspended_kills_nothing(scene):
    scene.worker.begun = False
    scene.run_for(2)
    scene.run_for(2 * 3600, step=3600)
    assert survived(scene.process)
    assert survived(scene.dispatcher)
