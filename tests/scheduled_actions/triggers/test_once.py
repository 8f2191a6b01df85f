from datetime import UTC, datetime, timedelta

import pytest

from scheduled_actions.triggers import OnceTrigger

AT = datetime(2027, 1, 1, tzinfo=UTC)
HOUR = timedelta(hours=1)


def test_it_has_one_slot():
    trigger = OnceTrigger("2027-01-01T01:00+01:00")
    assert trigger.upcoming(AT - HOUR, 3) == [AT]
    assert trigger.due(AT, AT + HOUR, 0) == ([AT], 0, None)
    assert trigger.describe() == "Once, at 2027-01-01 00:00:00 (UTC)"


def test_a_time_that_has_passed_still_fires():
    assert OnceTrigger(AT).first_at(AT + HOUR) == AT
    assert OnceTrigger(AT, catch_up=0).first_at(AT + timedelta(seconds=1)) == AT


@pytest.mark.parametrize("options", [{"grace": 60}, {"catch_up": 0}, {"end_at": AT}, {"start_at": AT + HOUR}])
def test_it_never_fires_when_its_options_rule_the_slot_out(options):
    assert OnceTrigger(AT, **options).first_at(AT + HOUR) is None


@pytest.mark.parametrize("at", [None, "tomorrow", AT.replace(tzinfo=None)])
def test_a_bad_time_is_refused_by_name(at):
    with pytest.raises(ValueError, match=r"^at: "):
        OnceTrigger(at)
