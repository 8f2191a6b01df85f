import pytest

from scheduled_actions.engine.jobs import queue
from scheduled_actions.models import Job

pytestmark = pytest.mark.django_db
NAMES = ["match:1", "Match:2", "a*b", "a?b", "a[b]", "a%b", "a_b", "a\\b", "a b", "axb", "é1", "É1", "e1"]


@pytest.mark.parametrize("prefix", ["match:", "a*", "a?", "a[", "a[b]", "a%", "a_", "a\\", "a ", "é", ""])
def test_a_prefix_matches_as_it_does_in_python(prefix):
    queue.enqueue("nowhere", [{"code": "x", "ref": name} for name in NAMES])

    found = Job.objects.filter(ref__startswith=prefix).order_by("pk").values_list("ref", flat=True)

    assert list(found) == [name for name in NAMES if name.startswith(prefix)]
