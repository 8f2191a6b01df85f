import pytest

from logging_json.testing import capture
from scheduled_actions import (
    Action,
    CronTrigger,
    ExecutionListener,
    IntervalTrigger,
    Retry,
    action,
    command,
    declarations,
    shell,
)
from scheduled_actions.code_checks import check_code
from scheduled_actions.definitions import actions, listeners
from scheduled_actions.models import ActionInstance
from scheduled_actions.signals import cluster_started
from scheduled_actions.testing import advance, drain, start_cluster
from tests.site.marks import mark, marks
from tests.support.signals import connected

pytestmark = [pytest.mark.django_db, pytest.mark.usefixtures("own_declarations")]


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


def test_under_drain_passwords_are_masked_in_a_commands_output():
    command("say", "mysqldump -phunter2 shop", name="dump")
    start_cluster()
    execution = ActionInstance.objects.get(name="dump").execute()
    with capture() as lines:
        drain()
    execution.refresh_from_db()
    assert execution.result["output"] == "mysqldump -p*** shop\n"
    assert "mysqldump -p*** shop" in lines.messages


def test_a_command_declared_twice_under_one_name_is_refused():
    command("say", "x", trigger=CronTrigger("0 6 * * 1-5"))
    with pytest.raises(ValueError, match="declared twice"):
        command("say", "x", trigger=CronTrigger("0 10 * * 6,0"))


def test_functions_that_share_a_path_are_refused_at_start_up(monkeypatch):
    def declare(name):
        @action(name=name)
        def run(context): ...

    monkeypatch.setattr(actions, "closed", False)
    declare("backup")
    with pytest.raises(ValueError, match="more than one action"):
        declare("cleanup")


@pytest.mark.parametrize(
    ("declare", "words"),
    [
        (lambda: command("say", CronTrigger("@daily")), "options keywords"),
        (lambda: action(lambda: 1), "cannot be called"),
    ],
)
def test_a_declaration_that_could_not_run_is_refused(declare, words):
    with pytest.raises(ValueError, match=words):
        declare()


def test_the_system_check_finds_what_would_fail_or_be_ignored_at_night(monkeypatch):
    command("clearsesions", trigger=CronTrigger("0 0 30 2 *"))
    monkeypatch.setattr(
        listeners, "choices", {"": type("Audit", (ExecutionListener,), {"on_success": 1, "on_eror": 1, "note": 1})}
    )
    assert [message.hint or message.id for message in check_code()] == [
        'command("clearsessions", ...)',
        "scheduled_actions.E009",
        "Did you mean on_error?",
        "Did you mean on_complete?",
    ]


def test_a_shell_line_keeps_its_output_and_its_name_keeps_no_secret():
    shell("echo one | tr a-z A-Z; echo two >&2; exit 3 # --password=hunter2222")
    start_cluster()
    instance = ActionInstance.objects.get()
    execution = instance.execute()
    drain(raise_errors=False)
    execution.refresh_from_db()
    assert execution.result == {"exit_code": 3, "output": "ONE\ntwo\n"}
    assert "hunter2222" not in instance.name + instance.action


def test_an_instance_that_moves_from_code_to_register_is_no_longer_declared():
    function = action(name="moving")(lambda context: None)
    start_cluster()
    declarations.declared.clear()
    assert not ActionInstance.objects.register(name="moving", action=function).declared


def test_a_class_has_the_aliases_of_its_decorator_beside_its_own():
    @action(aliases=["old.actions.Decorated"])
    class Moved(Action):
        aliases = ["older.actions.Decorated"]

        def execute(self, context):
            pass

    assert actions.find("old.actions.Decorated") is actions.find("older.actions.Decorated") is Moved


def test_a_class_can_be_declared_and_a_function_can_have_aliases():
    @action(name="class")
    class Declared(Action):
        def execute(self, context):
            return "class"

    @action(name="function", aliases=["old.actions.function"])
    def renamed(context):
        return "function"

    start_cluster()
    ActionInstance.objects.filter(name="function").update(action="old.actions.function")
    ActionInstance.objects.execute()
    drain()
    assert [each.executions.get().result for each in ActionInstance.objects.order_by("name")] == ["class", "function"]


def test_a_receiver_of_cluster_started_finds_the_declared_instances_stored():
    action(name="warm")(lambda context: mark("warmed"))
    with connected(lambda **_: ActionInstance.objects.get(name="warm").execute(), cluster_started):
        start_cluster()
    drain()
    assert marks("warmed")
