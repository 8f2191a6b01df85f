from datetime import UTC, datetime

import pytest

from scheduled_actions.triggers import CronTrigger


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("0 9 * * 2", "At 09:00, only on Tuesday"),
        ("0 0 9 ? * 2", "At 09:00, only on Monday"),
        ("0 9 * * 7#2", "At 09:00, on the second Sunday of the month"),
        ("0 0 9 ? * 6L", "At 09:00, on the last Friday of the month"),
        ("0 0 9 L-5W * ?", "At 09:00, 5 days before the last day of the month, moved to the nearest weekday"),
        ("0 9 1 * 3", "At 09:00, on day 1 of the month, or on Wednesday"),
        ("0 9 1 * 5L", "At 09:00, on day 1 of the month, or on the last Friday of the month"),
        ("0 9 */20 * 3", "At 09:00, on day 1 and 21 of the month, but only on Wednesday"),
        ("0 0 9 * * ? 2028-2040/4", "At 09:00, every 4 years, 2028 through 2040"),
        ("*/5 * * * *", "Every 5 minutes"),
        ("*/45 * * * *", "At 0 and 45 minutes past the hour"),
        ("@hourly", "Every hour"),
    ],
)
def test_the_description_says_what_the_expression_does(expression, words):
    assert CronTrigger(expression, "Europe/Berlin").describe() == f"{words} (Europe/Berlin)"


def test_h_is_described_by_the_value_that_it_takes():
    now = datetime(2027, 1, 1, tzinfo=UTC)
    trigger = CronTrigger("H H * * *")
    bound = trigger.bind(now, "group/name")
    assert bound.describe() == f"At {bound.next_after(now):%H:%M} (UTC)"
    assert "each schedule has its own H" in trigger.describe()
