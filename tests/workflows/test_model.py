"""The engine beside a plain model of it, in which everything happens at once and in memory."""

from dataclasses import dataclass

import pytest
from django.db import transaction
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

import workflows
from scheduled_actions.testing import advance, drain
from tests.site.models import Write
from tests.site.workflows import Listener
from workflows.models import QueuedEvent, WorkUnit

keys = st.sampled_from([None, "a", "A"])
# Time moves in whole hours and deadlines fall between them, so the test's own running time decides nothing.
HOUR = 3600
spans = st.sampled_from([None, 1.5 * HOUR, 3.5 * HOUR])
events = st.tuples(st.booleans(), keys, st.sampled_from([None, None, "x", "y", "X"]), spans)


@dataclass
class Unit:
    row: WorkUnit
    work: Listener
    heard: list
    status: str = "paused"
    deadline: float = 0


class Machine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.block = transaction.atomic()
        self.block.__enter__()
        self.units, self.queue, self.ids, self.now, self.sent = [], [], set(), 0, 0

    def teardown(self):
        transaction.set_rollback(True)
        self.block.__exit__(None, None, None)

    def paused(self, key):
        return [unit for unit in self.units if unit.status == "paused" and unit.work.key == key]

    def settle(self, woken):
        """Let the woken units pause again in turn, each taking the oldest queued event of its key."""
        while woken:
            unit = woken.pop(0)
            if len(unit.heard) == unit.work.times:
                unit.status = "completed"
            elif event := next((event for event in self.queue if event[0] == unit.work.key), None):
                self.queue.remove(event)
                unit.heard.append(event[1])
                woken.append(unit)
            else:
                unit.status, unit.deadline = "paused", self.now + (unit.work.patience or float("inf"))

    @rule(key=keys, times=st.integers(1, 4), patience=spans)
    def start(self, key, times, patience):
        work = Listener(str(len(self.units)), key, times, patience)
        self.units.append(Unit(workflows.start(work), work, []))
        drain()
        self.settle([self.units[-1]])

    @rule(burst=st.lists(events, min_size=1, max_size=4))
    def send(self, burst):
        woken = []
        for queues, key, id, expires in burst:
            self.sent += 1
            if queues:
                workflows.trigger("ping", self.sent, key=key, id=id, expires=expires)
            else:
                workflows.inform("ping", self.sent, key=key, id=id)
            if id in self.ids:
                continue
            self.ids |= {id} - {None}
            takers = self.paused(key)
            for unit in takers:
                unit.status = "running"
                unit.heard.append(self.sent)
            woken += takers
            if queues and not takers:
                self.queue.append((key, self.sent, self.now + (expires or float("inf"))))
        drain()
        self.settle(woken)

    @rule(key=keys)
    def send_and_roll_back(self, key):
        with transaction.atomic():
            workflows.trigger("ping", "never", key=key, id="x")
            transaction.set_rollback(True)
        drain()

    @rule(hours=st.integers(1, 3))
    def wait(self, hours):
        advance(hours * HOUR)
        self.now += hours * HOUR
        self.queue = [event for event in self.queue if event[2] > self.now]
        for unit in self.units:
            if unit.status == "paused" and unit.deadline < self.now:
                unit.status = "completed"
                unit.heard.append("late")

    @precondition(lambda self: self.units)
    @rule(index=st.integers(0, 20))
    def cancel(self, index):
        unit = self.units[index % len(self.units)]
        assert unit.row.cancel() == (unit.status == "paused")
        unit.status = unit.status.replace("paused", "cancelled")

    @invariant()
    def nothing_is_lost_doubled_or_out_of_order(self):
        writes = list(Write.objects.order_by("pk").values_list("name", "value"))
        heard = [[value for name, value in writes if name == unit.work.name] for unit in self.units]
        assert heard == [unit.heard for unit in self.units]
        assert [row.status for row in WorkUnit.objects.order_by("pk")] == [unit.status for unit in self.units]
        assert [(row.key, row.data) for row in QueuedEvent.objects.order_by("number")] == [e[:2] for e in self.queue]


@pytest.mark.django_db
def test_the_engine_agrees_with_a_plain_model():
    rules = settings(
        max_examples=12,
        stateful_step_count=25,
        derandomize=True,
        deadline=None,
        suppress_health_check=list(HealthCheck),
    )
    run_state_machine_as_test(Machine, settings=rules)
