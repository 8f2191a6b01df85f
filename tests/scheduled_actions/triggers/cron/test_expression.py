import random
from datetime import UTC, datetime

import pytest

from scheduled_actions.triggers import CronTrigger

START = datetime(2027, 1, 1, tzinfo=UTC)


def slots(expression, seed="", count=20):
    return CronTrigger(expression).bind(START, seed).upcoming(START, count)


@pytest.mark.parametrize(
    ("expression", "same"),
    [
        ("0 0 9 * * MON-FRI", "0 9 * * 1-5"),
        ("0 0 9 ? * 2-6", "0 9 * * 1-5"),
        ("*/5 * * * * *", "0/5 * * * * ?"),
        ("0 0 9 15 * *", "0 9 15 * *"),
        ("0 0 9 * * FRI#2", "0 9 * * 5#2"),
        ("0 0 9 ? * 6L", "0 9 * * 5L"),
        ("0 0 9 ? * L", "0 9 * * sat"),
        ("0 9 * march monday-friday", "0 9 * 3 1-5"),
        ("0 9 * * FRI-MON", "0 9 * * 0,1,5,6"),
        ("\ufeff @Daily\n", "0 0 * * *"),
    ],
)
def test_two_spellings_fire_together(expression, same):
    assert slots(expression) == slots(same)


@pytest.mark.parametrize(
    ("expression", "reason"),
    [
        ("61 * * * *", "the minute must be from 0 to 59"),
        ("0 0 9 * * 1-5", "numeric weekday is ambiguous"),
        ("0 0 9 * * MON,3", "numeric weekday is ambiguous"),
        ("0 0 9 * * */2", "numeric weekday is ambiguous"),
        ("0 0 9 1 * MON", "both the day of the month and the weekday is ambiguous"),
        ("0 0 9 * * * 2030", r"must be \?"),
        ("0 9 * * ?", "belongs to Quartz"),
        ("*/0 * * * *", "step of 0"),
        ("0 0/90 * * * ?", "step over 59"),
        ("R * * * *", "the minute"),
        ("1,,2 * * * *", "the minute"),
        ("H(30-10) * * * *", "backwards"),
        ("0 0 9 1W,15W * ?", "stand alone"),
        ("0 0 9 0W * ?", "from 1 to 31"),
        ("@reboot", "cluster_started"),
        ("@often", "shorthands"),
        ("30 2 * * * /usr/bin/backup", "only the time fields"),
        pytest.param("1," * 1000, "at most 1000 characters", id="huge"),
    ],
)
def test_a_bad_expression_is_refused_with_its_reason(expression, reason):
    with pytest.raises(ValueError, match=f"^expression: .*{reason}"):
        CronTrigger(expression)


def test_any_expression_is_refused_by_name_or_can_be_searched_and_described():
    rng = random.Random(2)
    pieces = [*"**??,-/#LWH()0125", "31", "MON", "FEB", "2030", "H(1-3)", "²", "\0", "9" * 30]
    accepted, refusals = 0, []
    for _ in range(4000):
        fields = rng.choice(["* * * * *", "0 0 0 ? * *", "0 * * * * ? *", "0 0 1 * 1"]).split()
        for index in rng.sample(range(len(fields)), rng.randint(1, 2)):
            fields[index] = "".join(rng.choices(pieces, k=rng.randint(1, 3)))
        try:
            trigger = CronTrigger(" ".join(fields))
        except ValueError as error:
            refusals.append(str(error))
            continue
        accepted += 1
        assert (trigger.first_at(START) or START) >= START
        assert trigger.describe()
    assert accepted > 100
    assert all(refusal.startswith("expression: ") for refusal in refusals)


@pytest.mark.parametrize("expression", ["0 0 30 2 *", "0 0 0 31W 4 ?", "0 0 */31 * 5L", "0 0 0 * * ? 2020"])
def test_an_impossible_date_never_fires(expression):
    assert CronTrigger(expression).first_at(START) is None


@pytest.mark.parametrize(
    ("expression", "unit", "values"),
    [
        ("H 0 0 2 * ?", "second", range(60)),
        ("h 0 2 * *", "minute", range(60)),
        ("H/5 0 2 * *", "minute", range(5)),
        ("H(10-19) 0 2 * *", "minute", range(10, 20)),
        ("0 H 2 * *", "hour", range(24)),
        ("0 1 H * *", "day", range(1, 29)),
    ],
)
def test_h_spreads_schedules_over_its_whole_range(expression, unit, values):
    assert {getattr(slots(expression, f"group/{n}", 1)[0], unit) for n in range(600)} == set(values)


def test_h_with_a_step_keeps_that_pace():
    minutes = [slot.minute for slot in slots("H/15 1 * * *", "group/name", 4)]
    assert minutes == list(range(minutes[0], 60, 15))


def test_h_is_the_same_in_every_process_and_release():
    assert f"{slots('H H H * * ?', 'group/name')[0]:%T}" == "22:49:31"
