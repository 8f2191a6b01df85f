import pytest

from scheduled_actions.engine import Job, queue
from scheduled_actions.engine.jobs.pending import PendingWorkQuery


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("prepared", [False, True])
@pytest.mark.parametrize("code", ["plain", "100%s"])
def test_one_query_finds_ready_lanes_and_the_earliest_times(prepared, code):
    probes = {"some": Job.objects.filter(code=code).values("pk")[:1], "none": Job.objects.none().values("pk")}
    query = PendingWorkQuery(1, probes, prepared=prepared)
    assert query.run() == ([], [])

    queue.enqueue("actions", [{"code": code}])
    queue.enqueue("actions", [{"code": code}], due_at=2e9 + 0.25)
    found = query.run()
    assert found.lanes == ["actions", "some"]
    assert [(timer.field, moment) for timer, moment in found.timers] == [("wake_at", 2e9 + 0.25)]
