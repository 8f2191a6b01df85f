"""A handler that writes is settled by a statement of its own, which must record what a batch does."""

import pytest
from django.db import connection, transaction

from pulling.models import Pull, QueuedPull, Tally
from pulling.running.flight import Flight
from pulling.running.gate import Ask, Gate, admit
from pulling.running.settling import end, end_and_chain
from scheduled_actions.engine import clock
from scheduled_actions.engine.claiming import Claimant
from scheduled_actions.engine.errors import ClaimLost
from tests.site.feeds import Recording
from tests.site.models import Write

pytestmark = [
    pytest.mark.django_db(transaction=True),
    pytest.mark.skipif(connection.vendor != "postgresql", reason="The statement is PostgreSQL's."),
]


def answered(twins=0):
    Recording.pull_many(["/a?api_key=hunter22"] * (1 + twins))
    QueuedPull.objects.update(tries=2)
    (grant,) = admit([Ask(Gate(Recording.provider.dotted_path), 1)], Claimant("pulls", 1, 1, 1))
    flight = Flight(grant.jobs[0], Recording)
    flight.jobs, flight.http_status, flight.size, flight.elapsed = grant.jobs, 201, 7, 0.25
    return flight


@pytest.mark.parametrize("twins", [0, 2])
def test_a_handlers_own_settlement_records_what_a_batch_would(monkeypatch, twins):
    monkeypatch.setattr(clock, "stand_in", lambda: 1_800_000_000.5)
    end([by_batch := answered(twins)])
    alone = answered(twins)
    with transaction.atomic():
        end_and_chain(alone)

    for model in (Pull, Tally):
        first, second = ({**row, "id": 0, "job_id": 0} for row in model.objects.values())
        assert first == second
    assert {pull.job_id for pull in Pull.objects.all()} == {by_batch.job.id, alone.job.id}
    assert not QueuedPull.objects.exists()


def test_a_lost_claim_undoes_the_handlers_writes_and_records_nothing():
    flight = answered()
    QueuedPull.objects.update(claim=2)

    @transaction.atomic
    def handle():
        Write.objects.create(name="stale")
        end_and_chain(flight)

    with pytest.raises(ClaimLost):
        handle()
    assert [model.objects.count() for model in (Write, Pull, Tally, QueuedPull)] == [0, 0, 0, 1]
