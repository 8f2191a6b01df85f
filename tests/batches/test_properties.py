"""Random mixes of members, nested blocks, cancels and timeouts, checked against the members' own rows."""

import random
from collections import Counter
from contextlib import ExitStack

import pytest

from scheduled_actions import Concurrency, batch
from scheduled_actions.models import BatchTally, Execution, Job
from scheduled_actions.testing import advance
from tests.site.batched import branch, report
from tests.site.models import Write

pytestmark = pytest.mark.django_db
COUNTED_AS = {"completed": "succeeded", "failed": "failed", "cancelled": "cancelled", "skipped": "cancelled"}


def random_plan(rng, label, depth=0):
    """Each plan holds its label, so that an execution's row says which call it descends from."""
    if depth == 2 or rng.random() < 0.5:
        return f"{rng.choice(['ok', 'ok', 'fail'])} {label}"
    return [random_plan(rng, label, depth + 1) for _ in range(rng.randint(1, 2))]


@pytest.mark.parametrize("seed", range(5))
def test_the_counts_are_those_of_the_members_and_each_then_sees_them_once(seed):
    rng, labels, executions = random.Random(seed), {}, []
    for turn in range(8):
        with ExitStack() as blocks:
            entered = []
            for depth in range(rng.randint(1, 3)):
                timeout = rng.choice([None, None, 45])
                entered.append(blocks.enter_context(batch(f"{turn}.{depth}", then=report, timeout=timeout)))
                labels[entered[-1]] = []
                for number in range(rng.randint(0, 2)):
                    label, rule = f"<{turn}.{depth}.{number}>", rng.choice(list(Concurrency))
                    options = rng.choice([{}, {"delay": rng.randint(1, 90)}, {"key": "k", "concurrency": rule}])
                    executions.append(branch.using(**options).enqueue(random_plan(rng, label)))
                    for each in entered:
                        labels[each].append(label)
        if rng.random() < 0.5:
            rng.choice([*labels, *executions]).cancel()
        advance(rng.choice([0, 20]), raise_errors=False)
    advance("20m", raise_errors=False)

    ends = [(str(each.parameters), COUNTED_AS[each.status]) for each in Execution.objects.all()]
    for each, own in labels.items():
        each.refresh_from_db()
        expected = Counter(end for plan, end in ends if any(label in plan for label in own))
        assert (+Counter(each.counts), each.pending, each.failures.count()) == (expected, 0, expected["failed"])
        seen = [write.value for write in Write.objects.filter(name=each.name)]
        assert seen == ([] if each.status == "cancelled" else [each.counts | {"status": "completed"}])
    assert (Job.objects.count(), BatchTally.objects.count()) == (0, 0)
