"""Firing times computed by Quartz and cronsim, and expressions that Quartz refuses."""

import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

from scheduled_actions.triggers import CronTrigger

CASES = Path(__file__).parents[5] / "shared/data/cron-cases.jsonl"


@pytest.fixture
def cases():
    if not CASES.exists():
        pytest.skip("the reference cases in ../shared/data are absent")
    return [json.loads(line) for line in CASES.read_text().splitlines()]


def test_firing_times_agree_with_quartz_and_cronsim(cases):
    for case in cases:
        if not case.get("invalid"):
            trigger = CronTrigger(case["expression"], case["timezone"])
            slots = trigger.upcoming(datetime.fromisoformat(case["after"]), max(5, len(case["next"])))
            assert [slot.astimezone(UTC) for slot in slots] == list(map(datetime.fromisoformat, case["next"])), case
            assert trigger.describe()


def test_what_quartz_refuses_is_refused(cases):
    for case in cases:
        if case.get("invalid"):
            with pytest.raises(ValueError, match=r"^expression: "):
                CronTrigger(case["expression"])
