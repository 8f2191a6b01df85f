"""The latest try's error, and what waiting work waits for, wherever they are shown."""

import re

import pytest
from django.utils.html import escape

from pulling import Retry
from pulling.feed import feeds
from pulling.history import sum_up_tallies
from pulling.models import AccountState, FeedState, ProviderState, QueuedPull, Tally
from pulling.operating import waiting
from pulling.operating.feeds import feed_reports
from pulling.provider import providers
from pulling.testing import respond
from scheduled_actions import queue
from scheduled_actions.engine import lanes
from scheduled_actions.models import Cluster, Execution, Job, Throughput
from scheduled_actions.monitoring.health import Report
from scheduled_actions.testing import advance, drain, now
from tests.operating.commands import run
from tests.operating.pages import notices, url
from tests.operating.scene import beating_cluster, register
from tests.site import batched
from tests.site.customers import Paced, Plain
from tests.site.feeds import Anywhere, Issues, Metered, Recording, TenPerSecond

pytestmark = [pytest.mark.django_db, pytest.mark.database]


@pytest.fixture(autouse=True)
def slow_retries(monkeypatch):
    for feed in (Recording, TenPerSecond, Plain, Issues):
        monkeypatch.setattr(feed, "retry", Retry(times=3, delay=300, factor=1, jitter=0))


def answer(status, seconds=1):
    with respond({"/match": status, "/issues": status, "/gone": 404, "/fine": {}}):
        advance(seconds, raise_errors=False)


def failure_of(feed):
    return next(each.failure for each in feed_reports() if each.feed is feed)


@pytest.mark.usefixtures("still_clock")
def test_an_error_that_is_to_be_retried_shows_everywhere_and_an_older_one_does_not(admin_client):
    Recording.pull("/gone")
    answer(500)
    Recording.pull("/fine")
    answer(500)
    schedule = Recording.schedule("match", "/match", every=3600)
    answer(500, 400)
    pull, provider = QueuedPull.objects.get(), Recording.provider.state()

    for page in map(url, (pull, QueuedPull, schedule, type(schedule), FeedState, provider, ProviderState, Cluster)):
        text = admin_client.get(page).text
        assert ("HTTP 500" in text, "HTTP 404" in text) == (True, False), page
        assert "Failing for 6 min" in text or "Failing since" in text, page
    assert "another try, in 3 min" in admin_client.get(url(pull)).text
    for command in ("queue", "list", "feeds", "providers"):
        [row] = [row for row in run(f"pulls {command} --json").json() if row["last_error"]]
        assert "HTTP 500" in row["last_error"], command

    answer({}, 300)

    for page in map(url, (schedule, FeedState, provider, Cluster)):
        assert "Failing for" not in admin_client.get(page).text, page


@pytest.mark.usefixtures("still_clock")
def test_a_schedule_whose_pulls_fail_for_good_is_failing_since_the_first(admin_client):
    failing, well = (Recording.schedule(path, path, every=60) for path in ("/match", "/fine"))
    answer({}, 30)
    answer(404, 230)

    assert "Failing for 3 min" in admin_client.get(url(failing)).text
    assert {row["key"]: row["state"] for row in run("pulls list --json").json()} == {
        failing.key: "failing",
        well.key: "enabled",
    }


@pytest.mark.usefixtures("still_clock")
def test_summing_tallies_up_keeps_the_latest_error_and_the_first_failure():
    for status in (404, {}, 403, 410):
        Recording.pull("/match")
        answer(status, 10)
    before = failure_of(Recording)

    list(sum_up_tallies())

    assert Tally.objects.count() == 1
    assert failure_of(Recording) == before
    assert ("HTTP 410" in before.error, round((now() - before.since).total_seconds())) == (True, 20)


@pytest.mark.parametrize("status", [401, 500])
@pytest.mark.usefixtures("still_clock")
def test_a_provider_that_gives_only_errors_is_failing_and_its_tries_count_as_its_pace(admin_client, status):
    TenPerSecond.pull_many([f"/match?n={number}" for number in range(5)])
    answer(status, 2)

    page = admin_client.get(url(TenPerSecond.provider.state())).text

    assert 'pl-bad">failing<' in page
    assert f"HTTP {status}" in page
    assert re.findall(r"[\d.]+ of 10/s", page) == ["1 of 10/s"]


def test_an_origin_that_does_not_answer_is_failing():
    Anywhere.pull("https://origin.test/match")
    answer(503)

    assert [row["state"] for row in run("pulls providers --json").json() if "origin" in row["name"]] == ["failing"]


@pytest.mark.parametrize("account", [None, "ann"])
@pytest.mark.parametrize(("status", "error"), [(404, "HTTP 404"), ({}, "ZeroDivisionError")])
def test_a_pulls_own_error_is_shown_but_not_blamed_on_its_provider(admin_client, monkeypatch, account, status, error):
    monkeypatch.setattr(Plain, "on_response", lambda *_: 1 / 0)
    Plain.pull("/match", account=account)
    answer(status)

    page = admin_client.get(url(AccountState.objects.get() if account else Plain.provider.state())).text

    assert 'pl-good">open<' in page
    assert error in page


@pytest.mark.parametrize("status", [403, 500])
def test_an_account_shows_its_own_error_and_not_that_of_its_namesake(admin_client, status):
    Plain.pull("/match", account="ann")
    Paced.pull("/fine", account="ann")
    answer(status)

    errors = {row["provider"]: row["last_error"] for row in run("pulls accounts --json").json()}
    assert f"HTTP {status}" in errors[Plain.provider.dotted_path]
    assert errors[Paced.provider.dotted_path] == ""
    page = url(AccountState.objects.get(provider=Plain.provider.dotted_path))
    assert 'pl-bad">failing<' in admin_client.get(page).text

    Plain.pull("/fine", account="ann")
    answer(status)
    assert 'pl-good">open<' in admin_client.get(page).text


def test_a_sync_run_shows_the_error_of_the_page_that_it_waits_for(admin_client):
    sync_run = Issues.run(repo="site", account=7)
    answer(500)

    page = admin_client.get(url(sync_run)).text

    assert "HTTP 500" in page
    assert "It waits for another try, in " in page


def spend_the_quota():
    ProviderState.objects.filter(pk=Metered.provider.state().pk).update(buckets={"3600": [[now().timestamp(), 5]]})


@pytest.mark.parametrize(
    ("hold", "words"),
    [
        (lambda: None, "a cluster: none is alive"),
        (lambda: beating_cluster(stopping=True), "a cluster: all are stopping"),
        (Metered.provider.disable, "MeteredProvider. It is disabled"),
        (spend_the_quota, "MeteredProvider. Its quota of 5/h is used up. There is room again in "),
        (lambda: Metered.provider.for_account("ann").pause("3h"), "the account ann. It resumes in "),
    ],
)
def test_a_pull_says_what_it_waits_for(admin_client, hold, words):
    Metered.pull("/held", account="ann")
    hold()

    assert words in admin_client.get(url(QueuedPull.objects.get())).text
    assert f"Waits for {words}" in admin_client.get(url(QueuedPull)).text
    assert words in run("pulls queue --json").json()[0]["waits_for"]


def test_an_execution_says_that_the_idle_workers_are_reserved_or_its_queue_paused(admin_client):
    def workers(idle):
        worker = {"pid": 1, "lane": "", "jobs": [], "seconds": 1, "resting": False}
        return [worker | {"lane": "actions"}] + [worker] * idle

    def waits_for():
        return run(f"actions execution {execution.pk} --json").json()["waits_for"]

    execution = register(concurrency="allow").execute()
    beating_cluster(lease=600, workers=workers(lanes.reserved_workers() + 1))
    assert waits_for() == "a worker"

    Cluster.objects.update(workers=workers(lanes.reserved_workers()))
    assert waits_for() == "a worker: the idle ones are reserved for other kinds of work"
    assert waits_for() in admin_client.get(url(execution)).text
    Job.objects.update(due_at=now().replace(year=2020))
    assert "the idle ones are reserved" in Report().problems[0].cause

    queue("default").pause()
    assert waits_for() == "the queue default to be resumed"
    queue("default").resume()
    drain()
    assert waits_for() is None


def said(client, row, verb, **data):
    return notices(client.post(url(row, verb), data, follow=True))[0]


def test_pull_now_says_when_it_only_brings_a_retry_forward(admin_client):
    schedule = Recording.schedule("match", "/match", every=3600)
    answer({})
    assert said(admin_client, schedule, "pull_now").startswith("Queued a pull for")
    answer(500)
    assert said(admin_client, schedule, "pull_now").startswith("Brought forward the waiting pull of")
    answer(500)
    assert run("pulls run match").out.startswith("Brought forward the waiting pull of 1 ")


def test_reschedule_names_the_new_pace(admin_client):
    schedule = Recording.schedule("match", "/match", every=3600)
    message = said(admin_client, schedule, "reschedule", sure="yes", every="120")
    assert message == f"Rescheduled “{type(schedule).objects.get()}”." != f"Rescheduled “{schedule}”."


@pytest.mark.parametrize(("others", "state"), [(["bob"], 'pl-good">open<'), ([], 'pl-bad">failing<')])
def test_one_accounts_errors_are_named_and_not_blamed_on_a_provider_that_serves_others(admin_client, others, state):
    for account in others:
        Plain.pull("/fine", account=account)
    answer({})
    Plain.pull("/match", account="ann")
    answer(500)

    page = admin_client.get(url(Plain.provider.state())).text

    assert state in page
    for text in (page, admin_client.get(url(Cluster)).text, run("pulls providers --json").out):
        assert "It affects the account ann." in text


def test_a_feed_that_is_only_throttled_is_not_called_failing():
    Recording.pull("/match")
    answer(429)

    [problem] = [each for each in Report().problems if each.kind == "failing_feed"]
    assert "Recording is throttled" in problem.title


def test_slow_limits_and_those_of_each_account_are_named(admin_client, monkeypatch):
    monkeypatch.setattr(Paced.provider, "rate", None)
    monkeypatch.setattr(Plain.provider, "rate", "1/10s")
    admin_client.get(url(ProviderState))

    assert "10/s for each account" in admin_client.get(url(Paced.provider.state())).text
    assert "up to 1 every 10 s" in admin_client.get(url(Plain.provider.state())).text


def test_retrying_an_execution_names_the_new_one(admin_client):
    first, second = (batched.branch.enqueue("fail") for _ in range(2))
    drain(raise_errors=False)

    assert said(admin_client, first, "retry", sure="yes").endswith(f"is execution #{second.pk + 1}.")
    assert f"is execution #{second.pk + 2}." in run(f"actions retry {second.pk}").err


def test_the_overviews_count_of_failed_tasks_links_to_tasks_alone(admin_client):
    task = batched.branch.enqueue("fail")
    drain(raise_errors=False)
    Execution.objects.filter(pk=register().execute().pk).update(status="failed")
    Throughput.objects.all().delete()
    Throughput.objects.create(minute=now(), lane="tasks", succeeded=0, failed=1, waited=0)
    link = url(Execution, status="unsuccessful", kind="task", since="1h")

    assert f'{escape(link)}">tasks 1<' in admin_client.get(url(Cluster)).text
    assert admin_client.get(link).context["cl"].result_list == [task]


def test_a_renamed_feed_keeps_the_error_that_it_had_under_its_former_name(monkeypatch):
    monkeypatch.setitem(feeds._aliases, "formerly.Recording", Recording.dotted_path)
    Recording.pull("/gone")
    answer(500)
    Tally.objects.update(feed="formerly.Recording")
    assert "404" in failure_of(Recording).error

    Tally.objects.create(feed="formerly.Recording")  # A row that is a sum already is left alone.
    list(sum_up_tallies())
    assert list(Tally.objects.values_list("feed", flat=True)) == [Recording.dotted_path]
    assert "404" in failure_of(Recording).error


def test_a_pull_that_was_queued_under_a_providers_former_name_waits_for_that_provider(monkeypatch):
    monkeypatch.setitem(providers._aliases, "formerly.Provider", Recording.provider.dotted_path)
    Recording.pull("/fine")
    Job.objects.update(queue="formerly.Provider")
    Recording.provider.disable()

    waiting.note_waits([pull := QueuedPull.objects.get()])

    assert "It is disabled" in pull.waits_for
