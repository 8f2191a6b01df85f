import pytest

from scheduled_actions import IntervalTrigger, Retry, action, command, declarations
from scheduled_actions.engine import membership
from scheduled_actions.models import ActionInstance
from scheduled_actions.testing import advance, drain, start_cluster
from tests.site.marks import mark, marks

pytestmark = pytest.mark.django_db


@pytest.fixture(autouse=True)
def _declare_for_this_test_only(monkeypatch):
    monkeypatch.setattr(membership, "declarations", [])
    yield
    declarations.declared.clear()


def test_a_declared_schedule_is_one_row_however_often_it_is_synced_and_a_disable_survives():
    @action(trigger=IntervalTrigger(600), group="prices")
    def sync_prices(context):
        mark("ran")

    for _ in range(3):
        start_cluster()
        advance(250)
    instance = ActionInstance.objects.get()
    instance.disable()
    start_cluster()
    advance(6000)

    assert (instance.group, instance.name, instance.declared) == ("prices", "sync_prices", True)
    assert len(marks("ran")) == 2
    assert len(marks("cluster started")) == 4


def test_a_declared_retry_rule_may_use_a_lambda():
    @action(retry=Retry(times=5, delay=0, when=lambda error: isinstance(error, KeyError)))
    def choosy(context):
        raise KeyError if context.attempt < 3 else ValueError

    start_cluster()
    ActionInstance.objects.get().execute()
    drain(raise_errors=False)
    assert ActionInstance.objects.get().executions.get().attempt == 3


def test_two_actions_cannot_declare_one_name():
    action(name="same")(lambda context: 1)
    with pytest.raises(ValueError, match="declared twice"):
        command("say", "x", name="same")


def test_under_drain_a_command_runs_against_the_tests_database_with_its_output_and_exit_code_kept():
    command("say", "sorry", "--exit=3")
    start_cluster()
    execution = ActionInstance.objects.get(name="say sorry --exit=3").execute()
    drain(raise_errors=False)
    execution.refresh_from_db()
    assert (execution.status, execution.result) == ("failed", {"exit_code": 3, "output": "sorry\n"})
