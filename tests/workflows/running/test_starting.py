import uuid

import pytest
from django.db import transaction

import workflows
from scheduled_actions.models import Job
from tests.site.models import Country, Ticket, Write
from tests.site.workflows import Holder, Listener
from tests.workflows.helpers import started
from workflows import Work
from workflows.models import WorkUnit

pytestmark = pytest.mark.django_db


def test_a_start_that_is_rolled_back_never_runs():
    with transaction.atomic():
        workflows.start(Holder())
        transaction.set_rollback(True)

    assert (WorkUnit.objects.count(), Job.objects.count()) == (0, 0)


def test_a_second_start_with_an_id_returns_the_first_unit():
    first = started(Holder(1), id=7)

    assert workflows.start(Holder(2), id="7") == first
    assert workflows.start(Holder(2), id="7").work == Holder(1)
    assert not Job.objects.exists()
    assert workflows.start(Holder(), id="a") != workflows.start(Holder(), id="A")
    with pytest.raises(ValueError, match="another class"):
        workflows.start(Listener(), id=7)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Write.objects.create(),
        lambda: Ticket.objects.create(id=uuid.uuid4().hex.upper()),
        lambda: Country.objects.create(code="007"),
    ],
)
def test_a_subject_may_have_any_kind_of_key(make):
    subject = make()
    unit = started(Holder(), subject=subject)
    started(Holder())
    stored = type(subject).objects.get()

    assert unit.subject == stored
    assert list(WorkUnit.objects.about(stored)) == [unit]
    stored.delete()
    assert unit.subject is None


@pytest.mark.parametrize(
    ("work", "options", "named"),
    [
        (Holder, {}, "work"),
        (Work(), {}, "start"),
        (Holder(), {"id": ""}, "id"),
        (Holder(), {"subject": Write()}, "subject"),
    ],
)
def test_a_bad_start_is_refused(work, options, named):
    with pytest.raises(ValueError, match=named):
        workflows.start(work, **options)
