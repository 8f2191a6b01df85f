"""Accounts in real clusters."""

import os
import signal

from pulling import Request
from pulling.models import Pull, QueuedPull
from tests.cluster.helpers import Turnstile, until_the_queue_is_empty
from tests.site.customers import Costly, Paced, Plain, Rationed, Tenant, TwoAtATime, logins
from tests.site.marks import let_go
from tests.support.cluster import WIDE_MARGIN, fullest_second, wait_for


def test_two_clusters_keep_each_accounts_limits_and_the_providers(start_cluster, server, each_client):
    server.answers |= {
        "/paced": "ok",
        "/moved": lambda request: (302, "", {"Location": f"/paced?of={request.params['of']}"}),
        "/costly": "ok",
        "/slow": (slow := Turnstile()),
    }
    for cluster in [start_cluster(paceline=WIDE_MARGIN) for _ in range(2)]:
        cluster.wait_until_up()
    for account in "abc":
        Paced.pull_many(
            [f"/{path}?of={account}&n={n}" for path in ("paced", "moved") for n in range(7)], account=account
        )
        TwoAtATime.pull_many([f"/slow?{n}" for n in range(5)], account=account)
    Costly.pull_many(
        [Request(f"/costly?cost={cost}&n={n}", cost=cost) for n, cost in enumerate([1, 1, 4, 4, 3, 6, 1, 5])]
    )

    wait_for(lambda: Pull.objects.count() == 50)
    assert slow.most == 6
    slow.opened.set()
    until_the_queue_is_empty()
    paced = [request for request in server.received if "of" in request.params]
    assert (len(paced), Pull.objects.filter(status="succeeded").count()) == (63, 65)
    assert fullest_second(paced) <= 25
    assert max(fullest_second([each for each in paced if each.params["of"] == account]) for account in "abc") <= 10
    assert fullest_second([request for request in server.received if request.path == "/costly"]) <= 10


def test_a_slow_account_that_fills_the_window_holds_up_no_other(start_cluster, server):
    server.answers |= {"/quick": "ok", "/slow": (slow := Turnstile())}
    Plain.pull_many(["/quick", *(f"/slow?{number}" for number in range(300))], account="slow")
    start_cluster(paceline={"PULL_WORKERS": 1})
    wait_for(lambda: len(slow.inside) >= 4)
    for account in ("other", None):
        Plain.pull_many([f"/quick?{number}" for number in range(20)], account=account)
    wait_for(lambda: Pull.objects.count() == 41)
    slow.opened.set()
    until_the_queue_is_empty()


def test_two_clusters_log_in_once_for_each_token_however_many_refusals_it_gets(start_cluster, server):
    server.answers["/a"] = lambda request: 401 if request.headers["authorization"].endswith("-1") else "ok"
    for cluster in [start_cluster(), start_cluster()]:
        cluster.wait_until_up()
    for account in ("1", "2", None):
        Tenant.pull_many([f"/a?{number}" for number in range(60)], account=account)
    until_the_queue_is_empty()
    assert [len(logins(account)) for account in ("1", "2", None)] == [2, 2, 2]
    assert Pull.objects.filter(status="succeeded", tries=1).count() == 180


def test_a_login_that_hangs_holds_up_no_other_and_a_dead_workers_is_made_again(start_cluster, server):
    server.answers["/a"] = "ok"
    for cluster in [start_cluster(), start_cluster()]:
        cluster.wait_until_up()
    Tenant.pull("/a", account="stuck")
    wait_for(lambda: logins("stuck"))
    Tenant.pull_many([Request("/a?2", account="stuck"), Request("/a", account="other")])
    wait_for(Pull.objects.exists)
    assert (len(logins("stuck")), QueuedPull.objects.count()) == (1, 2)
    os.kill(logins("stuck")[0].pid, signal.SIGKILL)
    wait_for(lambda: len(logins("stuck")) == 2)
    let_go("login")
    until_the_queue_is_empty()
    assert Pull.objects.filter(status="succeeded").count() == 3


def test_a_claim_that_is_handed_back_for_a_pull_that_must_run_alone_uses_up_no_limit(start_cluster, server):
    server.answers["/a"] = "ok"
    first, *_ = Rationed.pull_many([Request(f"/a?n={n}", cost=5) for n in range(4)], account=7)
    QueuedPull.objects.filter(pk=first.id).update(crashes=2)
    start_cluster()
    wait_for(lambda: Pull.objects.filter(status="succeeded").count() == 2)
    assert [request.params["n"] for request in server.received] == ["0", "1"]
