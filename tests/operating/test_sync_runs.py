import io

import pytest
from django.core.management.base import OutputWrapper

from pulling.models import QueuedPull, RejectedRecord, SyncRun
from pulling.operating import runs
from pulling.testing import respond
from scheduled_actions.monitoring.health import Report
from scheduled_actions.operating.progress_bar import ProgressBar
from scheduled_actions.testing import advance, drain
from tests.operating.commands import run
from tests.operating.pages import notices, url
from tests.pulling.syncs.helpers import OURS, Tracker, finish, issue, titles
from tests.site.feeds import Issues

pytestmark = pytest.mark.django_db


def synced(answer, **options):
    return finish(Issues.run(**OURS | options), answer, "/issues")


def stuck_on_page_two(**options):
    tracker = Tracker(12)
    tracker.before = lambda page: page == 2 and 500
    return synced(tracker, **options)


def failed_syncs():
    return [problem for problem in Report().problems if problem.kind == "failed_sync"]


@pytest.fixture
def answer_while_waiting(monkeypatch):
    """Give a function that has the work done, with this answer, whenever a command pauses between two looks."""

    def use(answer):
        def work(seconds):
            with respond({"/issues": answer}):
                advance(2, raise_errors=False)

        monkeypatch.setattr("pulling.management.commands.syncs.sleep", work)

    return use


def test_a_running_runs_page_has_live_counts_and_so_has_one_that_merged_into_it(admin_client):
    synced(Tracker(12))
    leader = Issues.run(**OURS)
    merged = stuck_on_page_two()
    waiting = Issues.run(**OURS)

    for row in (leader, merged):
        page = admin_client.get(url(row)).text
        assert '<progress value="0.25">' in page
        assert "<dt>Unchanged</dt><dd>3</dd>" in page
        assert f'{url(QueuedPull.objects.get())}">Page 2' in page
        assert "data-refresh" in page
    assert f'The end of run <a href="{url(leader)}">' in admin_client.get(url(waiting)).text
    assert run(f"syncs show {merged.pk} --json").json()["unchanged"] == 3
    leader.cancel()
    assert "data-refresh" not in admin_client.get(url(merged)).text


def test_rejected_records_are_shown_with_their_causes_to_those_who_may_view_them(staff):
    Issues.apply([issue("other")], **OURS)
    Issues.run(**OURS)
    merged = synced([issue(number, "x" * 21) for number in range(12)])

    page = staff("view").get(url(merged)).text
    assert (page.count("at most 20"), "All 12" in page) == (10, True)
    assert "12 rejected records" in staff("view").get(url(RejectedRecord, run=merged.merged_into)).text
    assert "x" * 21 not in staff("view_syncrun").get(url(merged)).text
    assert run(f"syncs rejections {merged.pk} --json").json()[11]["record"] == issue(11, "x" * 21)


@pytest.mark.parametrize("typed", ["abc", "9" * 30, "-1"])
def test_a_filter_by_a_run_that_cannot_be_is_no_server_error(admin_client, typed):
    assert admin_client.get(url(RejectedRecord, run=typed), follow=True).status_code == 200


def test_force_queues_one_run_however_often_it_is_pressed(admin_client):
    synced(Tracker(12))
    earlier, _, merged = synced([]), Issues.run(**OURS), synced([])

    def press(row):
        return notices(admin_client.post(url(row, "force"), {"sure": "yes"}, follow=True))[0]

    assert "Queued a forced run" in press(merged)
    assert finish(SyncRun.objects.get(forced=True), [], "/issues").removed == 12
    assert all("does not apply" in press(row) for row in (merged, earlier))
    assert not SyncRun.objects.going().exists()


def test_force_says_so_if_the_sync_has_gone(admin_client):
    synced(Tracker(12))
    failed = synced([])
    SyncRun.objects.update(sync="gone.Sync")

    assert "code is missing" in notices(admin_client.post(url(failed, "force"), {"sure": "yes"}, follow=True))[0]


def test_a_sync_is_a_problem_for_as_long_as_its_latest_run_has_failed(admin_client):
    synced(403)
    latest = synced(404)
    [problem] = failed_syncs()
    assert (problem.title, problem.pk) == ("The latest run of Issues failed", latest.pk)
    assert "account 7, repo=site" in problem.cause

    other = synced(404, account=8)
    [problem] = failed_syncs()
    assert list(admin_client.get(url(SyncRun, **problem.filters)).context["cl"].result_list) == [other, latest]

    synced([])
    SyncRun.objects.filter(status="completed").delete()  # As pruning does, long before the failed ones go.
    assert [problem.pk for problem in failed_syncs()] == [other.pk]
    assert run("syncs retry --sync issues --json").json() == {"matched": 1, "changed": 1}
    assert failed_syncs() == []


def test_a_run_that_fails_before_its_first_page_is_a_problem_too(monkeypatch):
    monkeypatch.setattr(Issues, "first_request", lambda self, since: 1 / 0)
    Issues.run(**OURS)
    drain(raise_errors=False)

    assert "ZeroDivisionError" in failed_syncs()[0].cause


@pytest.mark.parametrize("keywords", ["repo=a=b", """'{"repo": "a=b"}'"""])
def test_a_run_is_queued_listed_and_cancelled_by_command(keywords):
    queued = run(f"syncs run issues --keywords {keywords} --account 7 --force --priority high --delay 1h --json").json()

    assert (queued["keywords"], queued["full"], queued["priority"]) == ({"repo": "a=b"}, True, -100)
    assert [len(run(f"syncs list --account {account} --status Queued --json").json()) for account in (7, 8)] == [1, 0]
    assert [run(f"syncs cancel {queued['id']}").code for _ in range(2)] == [0, 1]


def test_wait_shows_progress_and_exits_as_the_run_ends(answer_while_waiting):
    synced(tracker := Tracker(12))
    refusals = iter([500] * 2)
    tracker.before = lambda page: page == 2 and next(refusals, None)
    answer_while_waiting(tracker)
    done = run("syncs run issues --account 7 --keywords repo=site --wait --json")
    assert (done.code, done.json()["unchanged"]) == (0, 12)
    assert "[#####               ] 25% Reading pages: 1 page, 3 unchanged" in done.err

    answer_while_waiting([])
    failed = run("syncs run issues --account 7 --keywords repo=site --wait --json")
    assert (failed.code, run(f"syncs retry {failed.json()['id']} --wait").code, len(titles())) == (1, 1, 12)
    assert (run(f"syncs force {failed.json()['id']} --wait").code, titles()) == (0, {})


def test_on_a_terminal_the_bar_redraws_one_line_and_clears_it(monkeypatch):
    monkeypatch.setenv("COLUMNS", "41")
    terminal = type("Terminal", (io.StringIO,), {"isatty": lambda self: True})()
    with ProgressBar(OutputWrapper(terminal)) as bar:
        bar.show(None, "Queued", "")
        bar.show(0.5, "Reading", "more than there is room for")

    assert [line for line in terminal.getvalue().split("\r") if line] == [
        "[                 ###] Queued           ",
        "[##########          ] 50% Reading: more",
        " " * 40,
    ]


def test_a_run_whose_account_is_paused_says_that_it_waits(admin_client, django_assert_num_queries):
    for account in (7, 8):
        Issues.provider.for_account(account).pause("3h")
        held = Issues.run(repo="site", account=account)
    drain()

    for page in (admin_client.get(url(SyncRun)).text, admin_client.get(url(held)).text):
        assert ('pl-warn">waiting<' in page, "aits for the account 8. It resumes in " in page) == (True, True)
        assert not any(part in page for part in ("<progress", "Reading pages", ">ready<", ">running<"))
    assert run("syncs list --json").json()[0]["waits_for"].endswith(" (paused by the site).")
    rows = list(SyncRun.objects.all())
    with django_assert_num_queries(3):
        runs.prepare(rows)
