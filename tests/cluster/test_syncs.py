from pulling.models import SyncRun
from scheduled_actions.engine import Job
from tests.pulling.syncs.helpers import Tracker, counts, titles
from tests.site.feeds import DyingIssues
from tests.site.marks import marks
from tests.site.models import Issue, Write
from tests.support.cluster import wait_for


def test_runs_survive_their_workers_deaths_and_write_each_page_once(start_cluster, server):
    server.answers["/issues"] = tracker = Tracker(8)
    Issue.objects.bulk_create(Issue(customer=account, repo="site", number=99) for account in range(4))
    runs = [DyingIssues.run(account=account, repo="site") for account in range(4) for _ in range(2)]
    start_cluster()
    wait_for(lambda: not SyncRun.objects.going().exists())

    assert (len(marks("died 2")), len(marks("died removing"))) == (1, 1)
    assert [counts(run) for run in runs] == [{"created": 8, "removed": 1}] * 8
    assert (Issue.objects.count(), set(titles())) == (32, set(tracker.records))
    heard = Write.objects.filter(name="0").order_by("pk").values_list("value", flat=True)
    assert list(heard) == [[3, 0], [3, 0], [2, 0], [0, 1]]
    assert not Job.objects.filter(lane="syncs").exists()
