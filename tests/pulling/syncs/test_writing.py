import threading

import pytest
from django.db import connection, transaction
from django.db.models.signals import post_save

from pulling.models import SyncRun
from pulling.syncs.store import store
from tests.pulling.syncs.helpers import OURS, Issues, Tracker, at, counts, finish, issue, synced, titles, variant
from tests.site.models import Issue
from tests.support.vendors import needs_row_locks, on_mysql, on_postgresql

pytestmark = pytest.mark.django_db


def apply(*records, sync=Issues, **options):
    return sync.apply(records, **OURS | options)


def test_only_a_real_change_is_written_and_other_fields_are_left_alone():
    saves = []
    post_save.connect(receiver := lambda **_: saves.append(1), Issue)
    apply(issue(1), issue(2))
    Issue.objects.update(note="ours")
    before = dict(Issue.objects.values_list("number", "touched_at"))
    run = apply(issue(1), issue(2, "closed"))
    post_save.disconnect(receiver, Issue)
    assert (run.unchanged, run.updated, run.pk, saves) == (1, 1, None, [])
    assert [row.touched_at > before[row.number] for row in Issue.objects.order_by("number")] == [False, True]
    assert titles(note="ours") == {1: "open", 2: "closed"}


def test_a_null_on_the_way_is_null_and_an_absent_path_is_not():
    apply(issue(1), issue(2), {"number": 3})
    apply(issue(1, user=None), issue(2, user={}))
    assert dict(Issue.objects.values_list("number", "author")) == {1: "", 2: "ann", 3: "nobody"}


def test_an_older_record_never_overwrites_a_newer_row_but_a_tie_or_no_time_does():
    apply(*(issue(number, "new", 5) for number in (1, 2, 3, 4)))
    later_by_its_offset = "2020-01-01T01:04:00+01:00"
    apply(issue(1, "old", 4), issue(2, "tie", 5), issue(3, "null", updated_at=None))
    apply(issue(4, "old", updated_at=later_by_its_offset))
    assert titles() == {1: "new", 2: "tie", 3: "null", 4: "new"}


def test_one_key_twice_in_a_page_gives_the_newer_or_else_the_last():
    page = [issue(1, "new", 2), issue("1", "old", 1), issue(2, "first"), issue(3, "x" * 30), issue(2.0, "last")]
    assert apply(*page).created == 2
    assert apply(*page).updated == 0
    assert titles() == {1: "new", 2: "last"}


def test_keys_past_two_to_the_53rd_stay_apart():
    assert synced([issue(2**53), issue(2**53 + 1), issue(str(2**53 + 2))]).created == 3
    assert sorted(titles()) == [2**53, 2**53 + 1, 2**53 + 2]


def test_two_customers_with_the_same_ids_stay_apart():
    apply(issue(1, "ours"))
    apply(issue(1, "theirs"), account=8)
    assert counts(synced([])) == {"removed": 1}
    assert titles() == {1: "theirs"}


def test_accounts_that_differ_only_in_case_stay_apart():
    apply(issue(1, "upper"), account="Acme")
    run = synced([issue(1, "lower"), issue(2)], account="acme")
    assert (run.updated, run.removed) == (0, 0)
    assert synced([], account="acme", full=True).removed == run.created
    assert titles() == {1: "upper"}


def test_on_change_gets_primary_keys_in_the_transaction_that_wrote_them():
    heard = []
    sync = variant(on_change=lambda self, *ids: heard.append((self.account, self.keywords, *ids)))
    apply(issue(1), issue(2), issue(3))
    ids = dict(Issue.objects.values_list("number", "pk"))
    synced([issue(1), issue(2, "closed"), issue(4)], sync)
    new = Issue.objects.get(number=4).pk
    assert heard == [("7", {"repo": "site"}, [new], [ids[2]], []), ("7", {"repo": "site"}, [], [], [ids[3]])]

    run = synced([issue(5)], variant(on_change=lambda *_: 1 / 0))
    assert (run.status, run.pages, 5 in titles()) == ("failed", 0, False)
    assert "ZeroDivisionError" in run.error


def test_row_may_add_to_fields_or_leave_a_record_out():
    def row(self, record):
        return None if record["number"] == 2 else Issues.row(self, record) | {"note": self.keywords["repo"]}

    assert counts(synced([issue(1), issue(2)], variant(row=row))) == {"created": 1}
    assert titles(note="site") == {1: "open"}
    assert "in scope" in apply({}, sync=variant(row=lambda *_: {"number": 1, "repo": "x"})).rejections.get().cause


def test_rows_may_make_several_of_one_record_and_a_fault_is_traced_to_its_record():
    def rows(self, records):
        return [{"number": number, "title": each["title"]} for each in records for number in each["numbers"]]

    bad = [{"title": "no numbers"}, {"numbers": [3], "title": "forbidden"}]
    sync = variant(rows=rows)
    assert apply({"numbers": [1, 2], "title": "a"}, bad[1], sync=sync).rejections.get().record == bad[1]
    assert apply(bad[0], {"numbers": [4], "title": "b"}, sync=sync).rejections.get().record == bad[0]
    assert titles() == {1: "a", 2: "a", 4: "b"}


@pytest.mark.parametrize(("missing", "left"), [("delete", {2}), ("gone_at", {2}), ("keep", {1, 2})])
def test_a_tombstone_removes_its_row_unless_it_is_older(missing, left):
    sync = variant(missing=missing, is_removed=lambda self, record: "deleted" in record)
    apply(issue(1), issue(2, minute=5))
    tombstones = [{"number": 1, "deleted": True}, {"number": 2, "deleted": 1, "updated_at": at(4)}, issue(3, deleted=1)]
    assert apply(*tombstones, sync=sync).removed == 2 - len(left)
    assert apply(*tombstones, sync=sync).removed == 0
    assert set(titles(gone_at=None)) == left


def test_a_record_that_is_older_than_its_tombstone_leaves_the_stamp():
    sync = variant(missing="gone_at", is_removed=lambda self, record: "deleted" in record)
    apply(issue(1), issue(2))
    apply(*({"number": number, "deleted": True, "updated_at": at(5)} for number in (1, 2)), sync=sync)
    apply(issue(1, minute=4), issue(2, minute=6), sync=sync)
    assert set(titles(gone_at=None)) == {2}


def test_a_rejected_record_is_set_aside_and_its_row_is_not_missing():
    apply(issue(1), issue(2), issue(3), issue(4))
    run = synced([issue(1, "x" * 21), issue(2, "forbidden"), issue(3, "closed")])
    assert (run.status, counts(run)) == ("completed", {"updated": 1, "rejected": 2, "removed": 1})
    assert titles() == {1: "open", 2: "open", 3: "closed"}
    assert {each.record["number"]: "title" in each.cause for each in run.rejections.all()} == {1: True, 2: True}


def test_nothing_is_removed_while_a_rejected_records_key_is_unknown():
    apply(issue(1), issue(2))
    run = synced([{"id": 1}, {"id": 2}, None, "text"])
    assert (run.status, counts(run), len(titles())) == ("completed", {"rejected": 4}, 2)
    assert "No row was removed" in run.error


def mend(sync):
    sync.row = lambda self, record: Issues.row(self, record) | {"title": record["title"][:5]}


def retried(run):
    assert run.retry()
    return finish(run, AssertionError)


@pytest.mark.parametrize("fault", ["value", "code"])
def test_a_retry_writes_rejected_records_unless_a_later_run_has(fault):
    def row(self, record):
        return Issues.row(self, record) if fault == "value" or len(record["title"]) < 20 else 1 / 0

    sync, tracker = variant(since=None, row=row), Tracker()
    tracker.records = {number: issue(number, "long!" * 5) for number in (1, 2, 3)}
    first = synced(tracker, sync)
    assert counts(retried(first)) == {"rejected": 3}

    tracker.records = {1: tracker.records[1], 2: issue(2, "later")}
    second = synced(tracker, sync)
    mend(sync)
    assert (counts(retried(first)), first.status, first.sent) == ({"created": 1}, "completed", [])
    assert titles() == {1: "long!", 2: "later"}
    assert not first.retry()
    assert counts(retried(second)) == {"created": 1, "unchanged": 1}


def test_a_retry_does_not_undo_a_webhook_or_a_later_runs_retry():
    sync = variant(since=None)
    first = apply(issue(1, "first" * 5), issue(2, "first" * 5), sync=sync)
    second = apply(issue(1, "later" * 5), sync=sync)
    apply(issue(2, "hook"), sync=sync)
    mend(sync)
    retried(second), retried(first)
    assert titles() == {1: "later", 2: "hook"}
    assert not SyncRun.objects.filter(rejected__gt=0).exists()


@needs_row_locks
@pytest.mark.django_db(transaction=True)
def test_two_writers_of_a_new_key_end_with_the_newer(monkeypatch):
    def rival():
        apply(issue(1, "old", 1))
        connection.close()

    def insert_after_the_rival(*arguments):
        monkeypatch.undo()
        thread = threading.Thread(target=rival)
        thread.start()
        thread.join()
        store().insert(*arguments)

    monkeypatch.setattr(store(), "insert", insert_after_the_rival)
    assert apply(issue(1, "new", 2)).updated == 1
    assert titles() == {1: "new"}


@on_postgresql
def test_the_planners_settings_are_as_they_were_when_the_sites_code_runs():
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SET LOCAL enable_sort = off")
        apply(issue(1))
        apply(issue(1, "closed"))
        cursor.execute("SELECT current_setting('enable_seqscan'), current_setting('enable_sort')")
        assert cursor.fetchone() == ("on", "off")


@on_mysql
@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize("charset", ["utf8mb3", "latin1"])
def test_a_scope_may_be_in_a_column_of_an_older_character_set(charset):
    def alter(charset):
        with connection.cursor() as cursor:
            cursor.execute(f"ALTER TABLE site_issue MODIFY repo varchar(20) CHARACTER SET {charset} NOT NULL")

    alter(charset)
    try:
        apply(issue(9), repo="Site")
        assert synced(Tracker(2), variant(missing="delete")).status == "completed"
        assert sorted(Issue.objects.values_list("repo", flat=True)) == ["Site", "site", "site"]
    finally:
        alter("utf8mb4")
