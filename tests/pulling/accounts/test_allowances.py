"""What is known to be left, when responses overlap and workers store their reports late and out of order."""

import json
import random
from collections import Counter

import pytest

from pulling import allowances
from pulling.allowances import MOST_KEPT, ROUNDING, Report, note_answer
from pulling.models import ProviderState
from pulling.running.budget import Budget, Rules
from scheduled_actions.engine.limits import Limiter

SIZE, SECONDS = 30, 10


def answers(chance):
    """Yield (when it is stored, sent, arrived, its window, its report), for a limit that resets every ten seconds."""
    for window in range(6):
        times = sorted(chance.uniform(0, SECONDS) + window * SECONDS for _ in range(chance.randint(1, SIZE)))
        for count, served_at in enumerate(times, 1):
            sent_at, arrived_at = served_at - chance.uniform(0, 1), served_at + chance.uniform(0, 1)
            report = Report("limit", SIZE - count, (window + 1) * SECONDS - served_at, SIZE)
            yield arrived_at + chance.choice([0, 0.1, 3]), sent_at, arrived_at, window, report


@pytest.mark.parametrize("first_seed", range(0, 200, 50))
def test_it_never_allows_more_than_the_least_that_was_reported_of_the_present_window(first_seed):
    for seed in range(first_seed, first_seed + 50):
        known, least = {}, {}
        for now, sent_at, arrived_at, window, report in sorted(answers(random.Random(seed))):
            note_answer(known, [report], "feed", sent_at, arrived_at, refused=False)
            known = allowances.from_json(json.loads(json.dumps(allowances.to_json(known))))
            least[window] = min(report.remaining, least.get(window, SIZE))
            present, allowance = now // SECONDS, known["limit"]
            if present in least and not allowance.has_reset(now):
                assert allowance.remaining <= least[present], seed
            assert allowance.resets_at <= (present + 1) * SECONDS + 1, seed
            if present in least and now % SECONDS > 1 and window == present and sent_at > present * SECONDS + 2:
                assert (allowance.remaining, allowance.has_reset(now)) == (least[present], False), seed


def test_a_refusal_just_after_the_reset_adds_a_margin_to_later_ones():
    known = {}
    note_answer(known, [Report("limit", 0, 5)], "feed", 0, 0, refused=False)
    note_answer(known, [Report("limit", 0, 0)], "feed", 5.1, 5.2, refused=True)
    note_answer(known, [Report("limit", 9, 5)], "feed", 7, 7, refused=False)
    assert known["limit"].resets_at == 12 + ROUNDING


def test_a_limit_is_forgotten_when_a_feed_that_drew_on_it_hears_nothing_of_it_after_its_reset():
    known = {}
    note_answer(known, [Report("search", 0, 5, is_for_some_feeds=True)], "search", 0, 0, refused=False)
    for feed, at, is_kept in [("search", 4, True), ("core", 6, True), ("search", 6, False)]:
        note_answer(known, [], feed, at, at, refused=False)
        assert ("search" in known) == is_kept


def test_only_the_latest_of_very_many_limits_are_stored():
    known = {}
    for number in range(2 * MOST_KEPT):
        note_answer(known, [Report(str(number), 1, 1000)], "feed", number, number, refused=False)
    assert [*allowances.to_json(known)] == [str(number) for number in range(MOST_KEPT, 2 * MOST_KEPT)]


@pytest.mark.parametrize(("now", "remaining", "left"), [(100.1, 500, 498), (100.1, 3, 1), (105, 500, 1)])
def test_after_a_reset_one_request_asks_what_is_left_unless_a_recent_count_has_plenty(now, remaining, left):
    known = {}
    note_answer(known, [Report("tokens", remaining, 0.006)], "feed", 100, 100, refused=False)
    row = ProviderState(allowances=allowances.to_json(known))
    budget = Budget([row], Rules(Limiter([], 0), reserve=0, lookahead=0), now)
    assert [room.left for room in budget.reported_rooms(Counter(feed=2), {"feed"})] == [left]
