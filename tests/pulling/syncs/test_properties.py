"""A provider adds, edits and deletes records at any moment, among crashes, throttles, cancels and webhooks."""

import os
import random

import pytest

from pulling.models import SyncRun
from pulling.syncs.progress import Progress
from pulling.testing import respond
from scheduled_actions.engine import Job
from scheduled_actions.testing import advance
from tests.pulling.syncs.helpers import OURS, PATH, Issues, Tracker, issue, titles, variant
from tests.site.models import Issue

SEEDS = range(int(os.environ.get("SYNC_SEEDS", 2)))


class Crash(BaseException):
    """Stops the worker where it stands, with its transaction undone."""


class World:
    def __init__(self, seed, monkeypatch):
        self.random, self.tracker = random.Random(seed), Tracker(12, per_page=4)
        self.sync = variant(missing=["delete", "gone_at"][seed % 2], on_change=self.on_change)
        self.is_quiet, self.last_number = False, 12
        self.shown = {}  # The numbers on the pages that each run has stored, or that webhooks brought meanwhile.
        self.sent, self.webhooks, self.broken, self.numbers = [], [], [], {}
        row_for = Progress.row_for

        def save_or_crash(progress, run, *more):
            if not self.is_quiet and self.random.random() < 0.08:
                raise Crash
            if not more and not progress.failure:
                self.shown.setdefault(run.pk, set()).update(self.sent)
            self.sent = []
            return row_for(progress, run, *more)

        monkeypatch.setattr(Progress, "row_for", save_or_crash)

    def answer(self, request):
        if not self.is_quiet:
            for _ in range(self.random.randrange(3)):
                self.change()
            if self.random.random() < 0.2:
                return self.random.choice([(429, "", {"Retry-After": "3"}), 500, 404, ConnectionResetError])
        answer = self.tracker(request)
        self.sent = [each["number"] for each in answer[1]]
        return answer

    def change(self):
        records, pick = self.tracker.records, self.random.random()
        self.tracker.minute += self.random.choice([0, 0, 1, 10])
        if pick < 0.3 and len(records) > 5:
            del records[self.random.choice(sorted(records))]
            return
        self.last_number += 1
        number = self.random.choice(sorted(records)) if pick < 0.65 else self.random.choice([-1, 1]) * self.last_number
        records[number] = issue(number, f"v{self.last_number}", self.tracker.minute)
        self.webhooks.append(records[number])
        if self.random.random() < 0.4:  # They come late, out of order, and even after a deletion.
            self.deliver(self.webhooks.pop(self.random.randrange(len(self.webhooks))))

    def deliver(self, record):
        row = Issue.objects.filter(customer="7", number=record["number"])
        before = list(row.values_list("updated_at", flat=True))
        self.sync.apply(record, **OURS)
        assert all(row.get().updated_at >= each for each in before)
        for run in SyncRun.objects.filter(status="running", stage__in=["reading", "rereading", "removing"]):
            self.shown.setdefault(run.pk, set()).add(record["number"])

    def on_change(self, created, updated, removed):
        self.numbers |= dict(Issue.objects.values_list("pk", "number"))
        if removed:
            run = SyncRun.objects.get(status="running", merged_into=None)
            live = {self.numbers[pk] for pk in removed} & set(self.tracker.records)
            progress = Progress.of(run)
            if not run.full or live & self.shown[run.pk] or (live and not progress.is_second_pass):
                self.broken.append((run.pk, live))

    def step(self):
        runs, pick = list(SyncRun.objects.order_by("pk")), self.random.random()
        if pick < 0.5 or not runs:
            self.sync.run(full=self.random.random() < 0.6, **OURS)
        elif pick < 0.8:
            self.random.choice(runs[-4:]).retry()
        elif pick < 0.87:
            self.random.choice(runs[-2:]).cancel()
        self.change()
        self.work(self.random.choice([0, 2, 10]))
        assert SyncRun.objects.filter(status="running", merged_into=None).count() <= 1

    def work(self, seconds):
        try:
            advance(seconds, raise_errors=False)
        except Crash:
            self.sent = []
            Job.objects.running().update(state=Job.State.READY, cluster=None, shift=None, claim=None)


@pytest.mark.django_db
@pytest.mark.parametrize("seed", SEEDS)
def test_the_table_comes_to_equal_the_providers_and_no_live_row_goes_unless_both_passes_hid_it(seed, monkeypatch):
    world = World(seed, monkeypatch)
    Issues.apply([issue(1, "theirs"), issue(999, "theirs")], account=8, repo="site")
    with respond({PATH: world.answer}):
        for _ in range(12):
            world.step()
        world.is_quiet = True
        world.work(600)
        last = world.sync.run(full=True, force=True, **OURS)
        world.work(600)
    last.refresh_from_db()
    assert (last.status, world.broken, SyncRun.objects.going().count()) == ("completed", [], 0)
    assert titles(customer="7", gone_at=None) == {n: each["title"] for n, each in world.tracker.records.items()}
    assert titles(customer="8", gone_at=None) == {1: "theirs", 999: "theirs"}
