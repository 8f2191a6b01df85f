import pytest
from django.core.management import CommandError, call_command

import workflows
from scheduled_actions.testing import drain
from tests.operating.commands import run
from tests.site.workflows import notes
from workflows import Work
from workflows.models import QueuedEvent, WorkUnit


class Idle(Work):
    def start(self): ...


def test_units_are_started_sent_events_retried_and_cancelled(scene):
    assert run("""workflows start Listener --id new --state '{"key": "bob"}'""").code == 0
    assert run("workflows trigger ping --key bob --data 7").code == 0
    assert run("workflows retry --class fragile").code == 0
    assert run("workflows cancel order-1").code == 0
    assert run(f"workflows discard {scene.event.pk}").code == 0
    drain()

    assert notes("heard") == [7]
    assert list(WorkUnit.objects.order_by("pk").values_list("status", flat=True)) == [
        "cancelled",
        "completed",
        "completed",
    ]
    assert not QueuedEvent.objects.filter(type="unwanted").exists()


@pytest.mark.django_db
def test_a_number_that_is_also_another_units_id_is_refused():
    first = workflows.start(Idle())
    workflows.start(Idle(), id=first.pk)
    with pytest.raises(CommandError, match=f"say #{first.pk} or"):
        call_command("workflows", "cancel", str(first.pk))
    assert WorkUnit.objects.live().count() == 2


def test_ended_units_of_a_class_that_is_gone_can_be_listed(scene):
    WorkUnit.objects.filter(pk=scene.paused.pk).update(name="gone.Work", status="completed")

    assert [row["id"] for row in run("workflows list --class gone.Work --json").json()] == [scene.paused.pk]
