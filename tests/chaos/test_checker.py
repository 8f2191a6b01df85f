from random import Random

import pytest

from tests.chaos import plan
from tests.chaos.account_checker import Order, check_logins, check_separation, fullest_seconds
from tests.chaos.checker import Harm, Loss, Suspension, check_slots, check_work, fullest_second, longest_starvation
from tests.chaos.grants import Grants
from tests.chaos.provider import Arrival

NO_HARM = Harm([], [])
LOST, DIED = "failed: WorkerLost: it is gone", "failed: WorkerLost: Its worker died 5 times"
NOT_ITS_OWN = "failed for a cause not its own"


def arrival(kind, what="get", *, number=1, at=0, pid=1, previous_at=0, status=200):
    return Arrival(at, kind, number, what, pid, 100, previous_at, status, at)


def breaches(kind, book, arrivals, harm=NO_HARM):
    found = check_work([(kind, 1, what) for what in book], arrivals, harm)
    return [breach for breach, of_kind, number in found if (of_kind, number) == (kind, 1)]


@pytest.mark.parametrize(
    ("kind", "book", "seen", "breach"),
    [
        ("written", ["asked"], ["get"], "lost or stuck"),
        ("light", ["asked"], [], "lost or stuck"),
        ("written", ["asked", "done", "done"], ["get"], "written twice"),
        ("poison", ["asked", DIED, DIED + "!"], ["get"], "written twice"),
        ("payment", ["asked"], ["get"], "lost or stuck"),
        ("payment", ["asked"], ["get", "get", "handled"], "sent twice"),
        ("retried", ["asked", "done"], ["try-1"], "never told its listener"),
        ("written", ["done"], ["get"], "ran after a rollback"),
        ("written", ["asked", "done"], [], "done without being run"),
        ("written", ["asked", "failed: deadlock"], ["get"], NOT_ITS_OWN),
        ("post", ["asked", "done"], ["get", "get"], "sent twice"),
        ("slot", ["done", "done"], ["try-1"], "fired twice"),
        ("action", ["asked", "done"], ["try-1", "try-2"], "ran again without a retry"),
        ("retried", ["asked", "done"], ["try-1", "heard", "heard"], "ran or told twice"),
        ("unit", ["asked", "step-1", "step-3", "done"], ["call"], "skipped a step"),
    ],
)
def test_each_breach_is_named(kind, book, seen, breach):
    assert breaches(kind, book, [arrival(kind, what) for what in seen]) == [breach]


def test_a_handler_with_no_transaction_may_run_twice():
    assert not breaches("payment", ["asked"], [arrival("payment", what) for what in ("get", "handled", "handled")])


KILLED = Harm([Loss({1}, 1, 2)], [])


@pytest.mark.parametrize(
    ("kind", "failure", "status", "harm", "has_cause"),
    [
        ("outage", "failed: BadStatus: HTTP 503", 503, KILLED, False),
        ("forbidden", "failed: BadStatus: HTTP 403", 403, KILLED, False),
        ("written", LOST, 200, KILLED, False),
        ("unit", "failed: TimeoutError: past its deadline", 200, KILLED, False),
        ("post", "failed: TimeoutError: past its deadline", 200, KILLED, False),
        ("post", "failed: OSError: Too many open files", 200, KILLED, False),
        ("post", "failed: BadStatus: HTTP 429", 429, NO_HARM, False),
        ("post", "failed: BadStatus: HTTP 503", 503, NO_HARM, True),
        ("post", "failed: ConnectionLost", 0, NO_HARM, True),
        ("poison", DIED, 200, NO_HARM, True),
        ("written", DIED, 200, NO_HARM, False),
    ],
)
def test_work_may_fail_only_for_a_cause_of_its_own(kind, failure, status, harm, has_cause):
    found = breaches(kind, ["asked", failure], [arrival(kind, status=status)], harm)
    assert found == ([] if has_cause else [NOT_ITS_OWN])


@pytest.mark.parametrize(("kind", "what"), [("post", "get"), ("action", "try-1")])
@pytest.mark.parametrize(
    ("harm", "is_excused"),
    [
        pytest.param(KILLED, True, id="its worker"),
        pytest.param(Harm([Loss({100}, 1, 2)], []), True, id="its cluster"),
        pytest.param(Harm([Loss({1}, 9, 10)], [(1, 6), (2, 3), (5, 8)]), True, id="kept from the database"),
        pytest.param(NO_HARM, False, id="no fault"),
        pytest.param(Harm([Loss({2}, 1, 2)], []), False, id="another worker"),
        pytest.param(Harm([Loss({100}, -9, -1)], []), False, id="an earlier fault"),
        pytest.param(Harm([Loss({1}, 9, 10)], [(1, 5), (2, 5), (9, 30)]), False, id="time to store it"),
    ],
)
def test_work_that_cannot_be_repeated_may_be_lost_only_with_its_process(kind, what, harm, is_excused):
    assert breaches(kind, ["asked", LOST], [arrival(kind, what)], harm) == ([] if is_excused else [NOT_ITS_OWN])


def test_a_poison_may_take_a_post_with_it_but_no_pull_that_can_be_repeated():
    dying = arrival("poison", "dying", number=2, at=1)
    assert not breaches("post", ["asked", LOST], [arrival("post"), dying])
    assert breaches("written", ["asked", DIED], [arrival("written"), dying]) == [NOT_ITS_OWN]


def test_work_that_keeps_being_killed_may_fail_only_if_it_died_alone():
    assert not breaches("written", ["asked", DIED], [arrival("written")], KILLED)
    assert breaches("written", ["asked", DIED], [arrival("written"), arrival("light", number=2)], KILLED)


def test_a_listener_may_be_told_again_only_if_its_process_was_lost():
    told = [arrival("retried", "try-1"), arrival("retried", "heard"), arrival("retried", "heard", pid=2)]
    assert not breaches("retried", ["asked", "done"], told, KILLED)
    assert breaches("retried", ["asked", "done"], told, Harm([Loss({2}, 1, 2)], [])) == ["ran or told twice"]


@pytest.mark.parametrize("seconds_a_stride", [0.1, 10])
@pytest.mark.parametrize(("handled_after", "longest"), [([2, 5, 8], 3), ([0], 9), ([], 10)])
def test_starvation_is_counted_in_one_heavy_handlers_strides(seconds_a_stride, handled_after, longest):
    arrivals = [arrival("heavy", "stride", number=n, at=i * seconds_a_stride) for n in (1, 2) for i in range(10)]
    arrivals += [arrival("live", "get", at=(i + 0.2) * seconds_a_stride) for i in range(10)]
    arrivals += [arrival("live", "handled", at=(i + 0.5) * seconds_a_stride) for i in handled_after]
    assert longest_starvation(arrivals) == longest


@pytest.mark.parametrize("count", [60, 1000])
def test_every_kind_of_fault_is_dealt(count):
    weights = plan.ANYWHERE | plan.WITH_A_SERVER | plan.WITH_ACCOUNTS | plan.WITH_A_DISK
    kinds = plan.deal(Random(1), weights, count)
    assert (len(kinds), set(kinds)) == (count, set(weights))


def test_a_gap_among_the_slots_is_a_breach():
    assert list(check_slots([("slot", at, "done") for at in (0, 250, 750)], 0.25)) == [("left out a slot", "slot", 250)]


@pytest.mark.parametrize(
    ("late", "counted"),
    [({}, 1), ({"pid": 2}, 2), ({"at": 10.9}, 2), ({"previous_at": 10.05}, 2)],
    ids=["excused", "another process", "long after", "a later write"],
)
def test_only_a_write_that_a_suspension_caught_is_excused(late, counted):
    arrivals = [arrival("metered", at=10.2, pid=3), arrival("metered", **{"at": 10.1} | late)]
    assert fullest_second(arrivals, [Suspension({1}, 10)]) == counted


def of_account(kind, account, what="get", **options):
    token = "" if kind == "login" else options.pop("token", "valid")
    validator = options.pop("validator", None)
    return arrival(kind, what, **options)._replace(account=account, token=token, validator=validator)


SHARED = ["asked for a", "asked for A", "got a for a", "got A for A"]
BOTH = [of_account("shared", "a"), of_account("shared", "A")]


@pytest.mark.parametrize(
    ("kind", "book", "arrivals", "breach"),
    [
        ("billed", ["got a for a"], [of_account("billed", "a")], None),
        ("billed", ["got A for a"], [of_account("billed", "a")], "got another account's response"),
        ("billed", ["got A for A"], [of_account("billed", "a")], "got another account's response"),
        ("billed", [], [of_account("billed", "A")], "carried another account's token"),
        ("billed", [], [arrival("billed")], "carried another account's token"),
        ("light", [], [of_account("light", "a")], "carried an account's token"),
        ("shared", SHARED, [*BOTH, of_account("shared", "a", validator="a", status=304)], None),
        ("shared", SHARED, [*BOTH, of_account("shared", "a", validator="A")], "carried another account's validator"),
        ("shared", SHARED, [*BOTH, of_account("shared", "1")], "carried another account's token"),
        ("shared", [*SHARED[:3], "got a for A"], BOTH, "got another account's response"),
        ("shared", SHARED[:3], BOTH, "lost, or taken for another account's twin"),
        ("shared", SHARED, BOTH[:1], "lost, or taken for another account's twin"),
        ("shared", [*SHARED, "got a for a"], BOTH, "handled apart from its twin"),
        ("shared", [*SHARED[:3], "failed for A: BadStatus: HTTP 503"], BOTH, NOT_ITS_OWN),
    ],
)
def test_nothing_of_one_account_may_reach_another(kind, book, arrivals, breach):
    found = check_separation([(kind, 1, what) for what in book], arrivals, {1: Order("a", 1)})
    assert list(found) == ([(breach, kind, 1)] if breach else [])


def test_a_removed_accounts_work_need_not_end_and_may_not_go_on():
    assert not breaches("billed", ["asked", "removed"], [])
    assert breaches("billed", ["asked", "removed", "done"], [arrival("billed")]) == ["outlived its account"]


@pytest.mark.parametrize(
    ("tokens", "has_cause"), [(["expired", "revoked"], True), (["revoked"], False), (["revoked", "expired"], False)]
)
def test_a_401_may_fail_a_pull_only_if_its_renewed_token_was_revoked(tokens, has_cause):
    refusals = [of_account("billed", "a", token=token, status=401) for token in tokens]
    assert breaches("billed", ["asked", "failed: BadStatus: HTTP 401"], refusals) == [NOT_ITS_OWN] * (not has_cause)


@pytest.mark.parametrize(
    ("order", "at", "suspensions", "fullest"),
    [
        pytest.param(Order("a", 2), 10.9, [], {"a": 8}, id="costs add up"),
        pytest.param(Order("a", 2), 11.2, [], {"a": 6}, id="the next second"),
        pytest.param(Order("A", 2), 10.9, [], {"a": 6, "A": 2}, id="another account"),
        pytest.param(Order("a", 2, life=1), 10.9, [], {"a": 6}, id="after a removal"),
        pytest.param(Order("a", 2), 10.3, [Suspension({2}, 10)], {"a": 6}, id="caught by a suspension"),
    ],
)
def test_each_accounts_seconds_are_counted_at_their_cost(order, at, suspensions, fullest):
    arrivals = [of_account("billed", "a", at=10.1, status=401), of_account("shared", "a", number=3, at=10.1)]
    arrivals += [of_account("billed", order.account, number=2, at=at, pid=2), of_account("login", "a", at=10.1)]
    assert fullest_seconds(arrivals, {1: Order("a", 5), 2: order}, suspensions) == fullest


@pytest.mark.parametrize(
    ("account", "first", "harm", "overlaps"),
    [
        pytest.param("a", {"end": 4}, NO_HARM, False, id="in turn"),
        pytest.param("a", {"end": 6}, NO_HARM, True, id="at once"),
        pytest.param("A", {"end": 6}, NO_HARM, False, id="two accounts"),
        pytest.param("a", {}, NO_HARM, False, id="its process died"),
        pytest.param("a", {"refresh": 6}, NO_HARM, True, id="its process lived on"),
        pytest.param("a", {"end": 6}, Harm([Loss({1}, 2, 6)], []), False, id="its process was suspended"),
        pytest.param("a", {"end": 6}, Harm([Loss({2}, 0, 6)], []), False, id="the other's was"),
        pytest.param("a", {"end": 6}, Harm([Loss({3}, 2, 6)], []), True, id="a third's was"),
        pytest.param("a", {"end": 6}, Harm([Loss({1}, -9, 0)], []), True, id="an earlier fault"),
        pytest.param("a", {"end": 6}, Harm([Loss({1}, 5.5, 9)], []), True, id="a later fault"),
        pytest.param("a", {"end": 6}, Harm([], [(0, 9)]), True, id="a stalled database"),
    ],
)
def test_logins_of_one_account_may_overlap_only_if_a_process_was_lost(account, first, harm, overlaps):
    arrivals = [of_account("login", "a", what, at=at) for what, at in ({"begin": 1} | first).items()]
    arrivals += [of_account("login", account, what, number=2, pid=2, at=at) for what, at in [("begin", 5), ("end", 7)]]
    assert list(check_logins(arrivals, harm)) == [("overlapped another of its account", "login", 2)] * overlaps


def test_a_refresh_token_works_once_and_ends_the_access_token_before_it():
    grants = Grants()
    first = grants.refresh("a", token := grants.consent("a"))
    assert grants.refresh("a", token) == grants.refresh("A", first["refresh"]) == {}
    second = grants.refresh("a", first["refresh"])
    assert [grants.look_up(each["access"]) for each in (first, second)] == [("a", "expired"), ("a", "valid")]
    grants.revoke("a")
    assert (grants.look_up(second["access"]), grants.refresh("a", second["refresh"])) == (("a", "revoked"), {})
