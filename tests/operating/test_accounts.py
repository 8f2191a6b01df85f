"""Accounts in monitoring, the admin and the commands."""

from datetime import timedelta

import pytest

from pulling import Poll, Priority, Revoked
from pulling.models import AccountState, PollState, ProviderState, Pull, QueuedPull, ScheduledPull
from pulling.queues import RESPONSE_LANE
from pulling.testing import respond
from scheduled_actions.models import Job, MissingCode
from scheduled_actions.monitoring.health import Report
from scheduled_actions.testing import drain, now
from tests.operating.commands import run
from tests.operating.monitoring.test_problems import cause, found, make_late
from tests.operating.pages import url
from tests.operating.scene import beating_cluster
from tests.site.customers import Plain, Tenant, Tenants
from tests.site.feeds import Metered, OneAtATime, is_ready

SPENT = (200, "", {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "3000", "X-RateLimit-Limit": "60"})


@pytest.fixture(autouse=True)
def cluster(db):
    return beating_cluster(lease=600)


def samples(name):
    return next(metric.samples for metric in Report().metrics() if metric.name == name)


def fail_logins(monkeypatch, error):
    def credentials(self):
        raise error

    monkeypatch.setattr(Tenants, "credentials", credentials)


def test_pulls_are_counted_under_their_provider_and_turns_are_not(admin_client):
    for account in ("acme", "zenith"):
        for number in range(3):
            Plain.pull(f"/{number}", account=account)
    Plain.pull("/own")
    first, second = QueuedPull.objects.filter(account="acme")[:2]
    Job.objects.filter(pk=first.pk).update(state=Job.State.RUNNING)
    Job.objects.filter(pk=second.pk).update(state=Job.State.READY, lane=RESPONSE_LANE)
    name = Plain.provider.dotted_path

    assert samples("jobs_ready") == {("accounts", name): 4, ("pulls", name): 1, ("responses", name): 1}
    assert samples("jobs_running")["accounts", name] == 1
    assert "acme" not in repr(Report().metrics()) + run("paceline status").out
    assert len(run("pulls queue --state ready --json").json()) == 5
    assert [row["id"] for row in run("pulls queue --state answered --json").json()] == [second.pk]
    row = admin_client.get(url(Plain.provider.state())).context["row"]
    assert (row.waiting, row.in_flight) == (6, 1)
    assert len(admin_client.get(url(QueuedPull, provider=name)).context["cl"].result_list) == 7


def test_pulls_that_their_accounts_hold_raise_no_alarm_and_hide_no_stuck_cluster():
    Plain.provider.for_account("paused").pause("1h")
    Plain.provider.for_account("disabled").disable("unpaid")
    Plain.provider.for_account("quota").configure(rate="1/h")
    for account in ("paused", "disabled", "quota", "allowance"):
        Plain.pull_many([f"/{account}?{number}" for number in range(6)], account=account)
    with respond({"/quota": {}, "/allowance": SPENT}):
        drain()
    make_late()
    assert QueuedPull.objects.count() == 22
    assert found() == []

    Plain.pull("/stuck", account="open")
    assert found() == []
    make_late()
    assert found() == [("overdue", True)]
    Plain.provider.disable()
    assert sorted(found()) == [("backlog", False), ("closed_provider", False)]


def test_a_pull_that_has_just_been_handed_back_is_not_overdue():
    Plain.pull("/a", account=1)
    QueuedPull.objects.update(state=Job.State.READY, due_at=now() - timedelta(hours=1))

    assert found() == []


def test_a_providers_seats_are_taken_by_its_accounts_too():
    OneAtATime.provider.state()
    OneAtATime.pull("/own")
    OneAtATime.pull("/flying", account=1)
    make_late()
    QueuedPull.objects.filter(account="1").update(state=Job.State.RUNNING)

    assert found() == [("backlog", False)]


def test_held_pulls_whose_code_no_cluster_has_are_reported_once(cluster):
    for account in range(3):
        Plain.pull("/a", account=account)
    MissingCode.objects.create(cluster=cluster.pk, code=Plain.dotted_path)

    assert [problem.title for problem in Report().problems] == ["No cluster has the code of 3 jobs"]


@pytest.mark.parametrize(("error", "status"), [(Revoked("it was uninstalled"), "revoked"), (OSError("no"), "down")])
def test_a_few_revoked_or_down_accounts_are_named_and_the_rest_counted(monkeypatch, admin_client, error, status):
    fail_logins(monkeypatch, error)
    for account in range(7):
        Tenant.pull("/a", account=account)
    Tenants.for_account("off").disable("unpaid")
    Tenants.for_account("fine").configure(rate="1/s")
    drain(raise_errors=False)

    titles = [problem.title for problem in Report().problems]
    assert [title.endswith(f"of Tenants is {status}") for title in titles] == [True] * 5 + [False]
    assert titles[-1] == f"2 more {status} accounts"
    assert {"revoked": "it was uninstalled", "down": "logins have failed"}[status] in cause(f"{status}_account")
    counts = {each: count for (_, each), count in samples("accounts").items() if count}
    assert counts == {status: 7, "disabled": 1, "open": 1}
    for each, count in counts.items():
        assert [row["status"] for row in run(f"pulls accounts --status {each} --json").json()] == [each] * count
        assert len(admin_client.get(url(AccountState, status=each)).context["cl"].result_list) == count

    AccountState.objects.enable()
    AccountState.objects.resume()
    assert found() == []


@pytest.mark.parametrize(("error", "words"), [(Revoked("a dead key"), "a dead key"), (OSError(), "logins have failed")])
def test_a_provider_that_cannot_log_in_says_why(monkeypatch, admin_client, error, words):
    fail_logins(monkeypatch, error)
    Tenant.pull("/a")
    drain(raise_errors=False)
    make_late()

    assert sorted(found()) == [("backlog", False), ("closed_provider", False)]
    assert words in cause("closed_provider")
    assert words in admin_client.get(url(ProviderState)).text


def test_a_providers_spent_allowance_explains_its_own_backlog_and_not_its_accounts():
    Plain.pull_many([f"/a?{number}" for number in range(9)])
    with respond({"/a": SPENT}):
        drain()
    make_late()

    assert found() == [("backlog", False)]
    assert "limit is used up" in cause("backlog")
    assert list(samples("provider_allowance_remaining").values()) == [0]
    Plain.pull("/a", account=1)
    make_late()
    assert found() == [("overdue", True), ("backlog", False)]


@pytest.mark.parametrize("account", [None, 1])
@pytest.mark.parametrize(
    ("options", "kind"),
    [({}, "backlog"), ({"priority": Priority.HIGH}, "overdue"), ({"priority": Priority.HIGH, "cost": 3}, "backlog")],
)
def test_a_reserve_or_a_cost_explains_only_the_pulls_that_it_holds(monkeypatch, account, options, kind):
    monkeypatch.setattr(Metered.provider, "reserve", 0.4)
    ProviderState.objects.filter(pk=Metered.provider.state().pk).update(buckets={"3600": [[now().timestamp(), 3]]})
    Metered.pull("/late", account=account, **options)
    make_late()

    assert [each for each, _ in found()] == [kind]


def test_stored_responses_that_wait_are_overdue_even_if_their_provider_is_closed():
    Plain.pull("/a", account=1)
    QueuedPull.objects.update(state=Job.State.READY, lane=RESPONSE_LANE)
    Plain.provider.disable()
    make_late()

    assert "wait for their handlers" in cause("overdue")


def test_work_is_shown_under_its_accounts_own_address_and_filtered_by_account(admin_client):
    Plain.provider.for_account("acme").configure(base_url="https://acme.test/api")
    for account in ("acme", "other", None):
        Plain.pull("/a", account=account).cancel()
        Plain.pull("/a", account=account)
        Plain.schedule("a", "/a", every=60, account=account)
        Poll(Plain.request("/a", account=account)).until_true(is_ready).static_delay(60).execute()

    lists = {Pull: "pulls history", QueuedPull: "pulls queue", ScheduledPull: "pulls list", PollState: "polls list"}
    for model, line in lists.items():
        [row] = admin_client.get(url(model, account=" acme ")).context["cl"].result_list
        page = admin_client.get(url(row)).text
        assert "https://acme.test/api/a" in page, model
        assert "provider.test" not in page, model
        assert "account acme" in admin_client.get(url(model)).text, model
        assert [each["account"] for each in run(f"{line} --account acme --json").json()] == ["acme"], model
    assert QueuedPull.objects.get(account="acme").url == "https://acme.test/api/a"
    assert QueuedPull.objects.get(account="other").url == "http://provider.test/a"
