import pytest

from pulling.models import UnseenRow
from pulling.syncs import removal
from tests.pulling.syncs.helpers import OURS, Issues, Tracker, counts, finish, issue, synced, titles, variant
from tests.site.models import Comment, Issue

pytestmark = pytest.mark.django_db


@pytest.fixture
def tracker(db):
    tracker = Tracker(9)
    assert synced(tracker).pages == 3
    return tracker


def test_only_a_full_run_removes_and_it_reads_the_list_twice_first(tracker):
    Comment.objects.create(issue=Issue.objects.get(number=4))
    del tracker.records[4]
    assert synced(tracker).removed == 0
    run = synced(tracker, full=True)
    assert (run.pages, counts(run)) == (6, {"unchanged": 8, "removed": 1})
    assert (set(titles()), Comment.objects.count(), UnseenRow.objects.count()) == (set(tracker.records), 0, 0)
    assert synced(tracker, full=True).pages == 3


def test_a_record_that_shifting_pages_hid_once_stays(tracker):
    tracker.before = lambda page: page == 2 and tracker.records.pop(1, None) and None
    run = synced(tracker, full=True)
    assert (run.pages, run.removed, len(titles())) == (6, 0, 9)


def test_rows_written_since_it_began_stay(tracker):
    def write_meanwhile(page):
        if page == 3 and 20 not in titles():
            Issues.apply([issue(20), issue(4)], **OURS)
            Issue.objects.create(customer="7", repo="site", number=21)

    del tracker.records[4], tracker.records[5]
    tracker.before = write_meanwhile
    assert synced(tracker, full=True).removed == 1
    assert {4, 5, 20, 21} & set(titles()) == {4, 20, 21}


def test_a_run_that_fails_removes_nothing_until_its_retry_reaches_the_end(tracker):
    del tracker.records[1]
    tracker.before = lambda page: page == 3 and 404
    run = synced(tracker, full=True)
    assert (run.status, len(titles())) == ("failed", 9)
    tracker.before = lambda page: None
    run.retry()
    assert finish(run, tracker).removed == 1


@pytest.mark.parametrize(("rows", "left", "refused"), [(10, 0, False), (11, 0, True), (22, 11, False), (23, 11, True)])
def test_more_than_half_and_more_than_ten_need_force(rows, left, refused, monkeypatch):
    monkeypatch.setattr(removal, "ROWS_AT_ONCE", 4)
    Issues.apply(map(issue, range(rows)), **OURS)
    page = list(map(issue, range(left)))
    run = synced(page)
    assert (run.status, run.needs_force) == ("failed" if refused else "completed", refused)
    if refused:
        assert f"{rows - left} of {rows} rows are missing" in run.error
        assert run.retry()
        assert (finish(run, page).status, len(run.sent), len(titles())) == ("failed", 1, rows)
        run = finish(run.force(), page)
    assert (run.removed, len(titles())) == (rows - left, left)


def test_a_stamp_is_set_once_and_cleared_when_the_record_returns():
    sync = variant(missing="gone_at")
    synced([issue(1), issue(2)], sync)
    assert synced([issue(1)], sync, full=True).removed == 1
    stamp = Issue.objects.get(number=2).gone_at
    assert synced([issue(1)], sync, full=True).removed == 0
    assert Issue.objects.get(number=2).gone_at == stamp is not None
    assert counts(synced([issue(1), issue(2)], sync)) == {"unchanged": 1, "updated": 1}
    assert len(titles(gone_at=None)) == 2


@pytest.mark.parametrize("body", [{}, {"items": None}, {"items": {}}, {"error": "sorry"}, []])
def test_a_page_with_no_records_path_is_not_an_empty_list(body):
    Issues.apply(issue(1), **OURS)
    run = synced(body, variant(records="items"))
    assert (run.status, len(titles())) == ("failed", 1)
    assert "'items'" in run.error


def test_a_run_removes_nothing_if_its_account_moves_meanwhile(tracker):
    account = Issues.provider.for_account(7)
    del tracker.records[9]
    tracker.before = lambda page: page == 3 and account.configure(base_url="https://forge.example.com/")
    assert (synced(tracker, full=True).removed, synced(tracker).full) == (0, True)
