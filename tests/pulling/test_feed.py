import pytest
from django.db import transaction

from pulling.models import QueuedPull
from pulling.testing import UnexpectedRequest
from scheduled_actions.testing import drain
from tests.site.feeds import Anywhere, Recording

pytestmark = pytest.mark.django_db


def test_one_bad_request_keeps_the_whole_batch_out():
    with pytest.raises(ValueError, match="absolute"):
        Anywhere.pull_many(["http://provider.test/a", "/b"])
    assert not QueuedPull.objects.exists()


def test_a_pull_with_no_answer_raises_and_nothing_is_pulled_after_a_rollback():
    with transaction.atomic():
        Recording.pull("/a")
        transaction.set_rollback(True)
    drain()
    Recording.pull("/a")
    with pytest.raises(UnexpectedRequest):
        drain()


def test_a_feed_may_have_a_path_of_its_own():
    assert type("Matches", (Recording,), {"path": "/matches"}).path == "/matches"
