import pytest
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext

from pulling.models import Pull, QueuedPull, Tally
from pulling.running import record
from pulling.running.attempt import Result
from pulling.running.process import SUCCEEDED, ResponseProcessor
from scheduled_actions.engine import ClaimLost, clock
from tests.pulling.helpers import answered, attempts_of
from tests.site.feeds import Light, Recording
from tests.site.models import Write
from tests.support.shifts import BareShift

pytestmark = pytest.mark.django_db(transaction=True)


def success(twins=0):
    Recording.pull_many(["/a?api_key=hunter22"] * (1 + twins))
    QueuedPull.objects.update(tries=2)
    (attempt,) = attempts_of(Recording)
    return Result(attempt, SUCCEEDED, 0, http_status=201, size=7, elapsed=0.25)


@pytest.mark.parametrize("twins", [0, 2])
def test_a_handlers_own_transaction_records_what_a_batch_would(monkeypatch, twins):
    monkeypatch.setattr(clock, "stand_in", lambda: 1_800_000_000.5)
    record.end([by_batch := success(twins)])
    alone = success(twins)
    with transaction.atomic():
        record.end([alone], commit=connection.vendor == "postgresql")

    for model in (Pull, Tally):
        first, second = ({**row, "id": 0, "job_id": 0, "duplicate_ids": ""} for row in model.objects.values())
        assert first == second
    assert {pull.job_id for pull in Pull.objects.all()} == {by_batch.attempt.job.id, alone.attempt.job.id}
    assert not QueuedPull.objects.exists()


def test_a_lost_claim_undoes_the_handlers_writes_and_records_nothing():
    result = success()
    QueuedPull.objects.update(claim=2)

    @transaction.atomic
    def handle():
        Write.objects.create(name="stale")
        record.end([result], commit=connection.vendor == "postgresql")

    with pytest.raises(ClaimLost):
        handle()
    assert [model.objects.count() for model in (Write, Pull, Tally, QueuedPull)] == [0, 0, 0, 1]


def results_of(count, status):
    Light.pull_many([f"/{status}/{count}/{number}" for number in range(count)])
    processor = ResponseProcessor(BareShift("pulls"))
    results = [processor.process(answered(attempt, status=status), clock.monotonic()) for attempt in attempts_of(Light)]
    processor.transaction.close()
    return results


def test_a_batch_is_recorded_without_the_pulls_whose_claims_are_lost():
    lost, kept = results_of(2, 200)
    QueuedPull.objects.filter(pk=lost.attempt.job.id).update(claim=2)
    record.record(BareShift("pulls"), [lost, kept])
    assert (Pull.objects.get().job_id, QueuedPull.objects.get().pk) == (kept.attempt.job.id, lost.attempt.job.id)


@pytest.mark.parametrize("status", [200, 404, 429, 500, 503])
def test_recording_makes_no_round_trip_for_each_pull(status):
    results = results_of(200, status)
    with CaptureQueriesContext(connection) as queries:
        record.record(BareShift("pulls"), results)
    assert not QueuedPull.objects.running().exists()
    assert len(queries) < 30
