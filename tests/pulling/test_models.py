import pytest

from pulling.models import Pull, QueuedPull
from pulling.testing import in_turn, respond
from scheduled_actions.testing import drain
from tests.pulling.helpers import ANY, statuses
from tests.site.feeds import Other, Recording

pytestmark = pytest.mark.django_db


def test_a_failed_pull_can_be_retried_from_its_history():
    Recording.pull("/a", properties={"kept": True})
    with respond({"/a": in_turn(404, "ok")}):
        drain()
        assert Pull.objects.retry() == 1
        drain()
    assert statuses() == ["failed", "succeeded"]


@pytest.mark.parametrize("which", [0, 1])
def test_cancelling_one_twin_leaves_the_other(which):
    receipts = Recording.pull_many(["/a", "/a"])
    assert receipts[which].cancel()
    assert not receipts[which].cancel()
    with respond(ANY):
        drain()
    assert statuses() == ["cancelled", "succeeded"]


def test_rows_can_be_found_by_their_feeds_class():
    Recording.pull("/a")
    Other.pull("/b")
    assert QueuedPull.objects.filter(feed=Other).cancel() == 1
    assert Pull.objects.get(feed=Other).status == "cancelled"
