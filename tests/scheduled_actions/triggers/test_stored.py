import json

import pytest

from scheduled_actions.triggers import CronTrigger, IntervalTrigger, OnceTrigger, from_json

DAILY = {"kind": "cron", "expression": "@daily"}


@pytest.mark.parametrize(
    "trigger",
    [
        CronTrigger("H 9 * * mon", "Europe/Berlin", end_at="2030-01-01T00:00+02:00", catch_up=0, grace="PT5M"),
        IntervalTrigger("R5/2027-01-01T00:00:00.25Z/PT0.1S"),
        OnceTrigger("2027-01-01T00:00Z"),
    ],
    ids=repr,
)
def test_a_trigger_survives_being_stored(trigger):
    assert from_json(json.loads(json.dumps(trigger.to_json()))) == trigger


def test_the_stored_form_holds_only_what_was_given():
    assert CronTrigger(" @daily ", catch_up=1).to_json() == DAILY


@pytest.mark.parametrize(
    ("stored", "reason"),
    [
        (None, "trigger: expected an object"),
        ({}, "kind: "),
        ({"kind": ["cron"]}, "kind: "),
        ({"kind": "interval"}, "every: is missing"),
        (DAILY | {"expression": "61 * * * *"}, "expression: the minute"),
        (DAILY | {"expression": 5}, "expression: "),
        (DAILY | {"timezone": "Mars/Olympus"}, "timezone: 'Mars/Olympus'"),
        (DAILY | {"grace": {}}, "grace: "),
        (DAILY | {"every": 5}, "trigger: 'every' is not an option"),
    ],
)
def test_a_corrupt_row_is_refused_with_its_reason(stored, reason):
    with pytest.raises(ValueError, match=f"^{reason}"):
        from_json(stored)


def test_a_good_row_does_not_vouch_for_one_that_merely_equals_it():
    from_json(DAILY | {"times": 1})
    with pytest.raises(ValueError, match=r"^times: "):
        from_json(DAILY | {"times": True})
