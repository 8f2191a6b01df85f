import pytest

from scheduled_actions import Retry
from scheduled_actions.models import Execution, Job
from scheduled_actions.testing import advance, drain
from tests.scheduled_actions.helpers import behaviour, heard, scripted
from tests.site.actions import Heard, register
from tests.site.marks import marks

pytestmark = pytest.mark.django_db


def only_key_errors(error):
    return isinstance(error, KeyError)


@pytest.mark.usefixtures("still_clock")
def test_a_retry_is_the_same_execution_after_a_growing_wait():
    execution = register(parameters={"fail": 2}, retry=Retry(times=2, delay=30), listener=Heard).execute()
    for seconds, tries in [(29, 1), (2, 2), (58, 2), (2, 3)]:
        advance(seconds)
        assert len(marks("ran")) == tries
    execution.refresh_from_db()
    assert (execution.status, execution.attempt, execution.error) == ("completed", 3, "")
    assert [event for event, _ in heard()] == ["start", "retry", "start", "retry", "start", "complete"]


def test_a_retry_rule_can_choose_its_errors():
    execution = register(parameters={"fail": 1}, retry=Retry(delay=0, when=only_key_errors)).execute()
    drain(raise_errors=False)
    execution.refresh_from_db()
    assert (execution.status, execution.attempt) == ("failed", 1)


@pytest.mark.parametrize("retry", [Retry(times=50, delay=1), Retry(times=70, delay=1, factor=1000, max_delay=60)])
def test_every_try_of_a_long_retry_is_made(retry):
    register(parameters={"fail": 10**6}, retry=retry).execute()
    advance(3 * 86_400, raise_errors=False)
    assert len(marks("ran")) == retry.times + 1


def test_a_retry_outlives_the_deletion_of_its_row():
    register(parameters={"result": 1}, action=scripted, retry=Retry(times=1)).execute()
    behaviour["run"] = lambda context: 1 / 0
    drain()
    Execution.objects.all().delete()
    advance(5, raise_errors=False)
    assert not Job.objects.exists()
