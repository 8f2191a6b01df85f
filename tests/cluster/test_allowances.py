"""Providers with no `rate`, against stand-ins for real APIs. `benchmarks.allowances` has the exact figures."""

from django.db import transaction

from pulling.models import Pull
from tests.site.unmetered import pull_from_each
from tests.support.cluster import wait_for
from tests.support.stand_ins import StandIns

SIZE, PULLS = 16, 34


def test_two_clusters_keep_to_what_each_style_of_header_says_is_left(start_cluster, monkeypatch):
    with StandIns(SIZE, seconds=2) as server:
        monkeypatch.setenv("TEST_PROVIDER_URL", server.origin)
        for cluster in [start_cluster(), start_cluster()]:
            cluster.wait_until_up()
        with transaction.atomic():
            keys = pull_from_each(PULLS, [None, "1"])
        wait_for(lambda: Pull.objects.count() == len(keys) * PULLS)
    assert set(Pull.objects.values_list("status", "tries")) == {("succeeded", 1)}
    assert {key: server.limits[key].served.total() for key in keys} == dict.fromkeys(keys, PULLS)
    # With no account, only the workers' windows bound what is sent before the first answer, and load widens those.
    of_accounts = [server.refusals[key] for key in keys if key[1] == "1"]
    assert sum(of_accounts) < 0.1 * len(of_accounts) * PULLS, +server.refusals
