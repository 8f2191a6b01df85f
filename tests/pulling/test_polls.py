from datetime import timedelta

import pytest

from pulling import Poll, Response, Retry
from pulling.models import PollState, Pull, QueuedPull
from pulling.testing import in_turn, respond
from scheduled_actions.models import Job
from scheduled_actions.testing import advance, drain, now
from tests.site.feeds import Recording, alert, is_ready, keep, look
from tests.site.marks import mark, marks
from tests.site.models import Write

pytestmark = pytest.mark.django_db
NEVER = 10**9


def timed():
    mark("timed", clock=now().timestamp())
    return {"ready": False}


def sometimes(pattern):
    mark("sometimes")
    if pattern[len(marks("sometimes")) - 1] == "x":
        raise RuntimeError("no answer")
    return {"ready": False}


async def not_json():
    return {"at": now()}


def keep_badly(result, failures):
    keep(result, "kept")
    if len(marks("kept")) <= failures:
        raise RuntimeError("cannot keep")


def start_again(result):
    if len(marks("polled p")) < 3:
        poll().then(start_again).execute(id="chain")


def poll(ready_at=1):
    return Poll(look, name="p", ready_at=ready_at).until_true(is_ready).static_delay(10).on_failure(alert)


def of_a_request():
    return Poll(Recording.request("/export")).until_true(is_ready).static_delay(10).on_failure(alert)


def fresh(state):
    state.refresh_from_db()
    return state


def starts(*numbers):
    times = [each.clock for each in marks("timed")]
    return [round(times[number - 1] - times[0], 3) for number in numbers]


def test_it_polls_until_the_condition_holds_and_hands_that_result_to_the_callback():
    state = poll(ready_at=3).then(keep, name="export").execute()
    advance(15)
    assert (fresh(state).status, state.iteration) == ("polling", 2)
    assert state.next_poll_at > now()
    advance(100)
    assert (fresh(state).status, state.iteration, state.next_poll_at) == ("succeeded", 3, None)
    assert Write.objects.get(name="export").value == {"count": 3, "ready": True}
    assert not Job.objects.exists()


def test_the_preset_delays():
    Poll(timed).until_true(is_ready).incremental_delays_preset().execute()
    advance(870)
    assert starts(2, 11, 12, 31, 32) == [15, 150, 180, 750, 870]


def test_added_delays_apply_in_order_of_iteration_and_the_last_one_stays():
    Poll(timed).until_true(is_ready).add_delay(30, 180).add_delay(5, 10).add_delay(10, 20).execute()
    advance(4200)
    assert starts(6, 11, 12, 32) == [50, 150, 330, 3930]


@pytest.mark.parametrize(
    ("unfinished", "words"),
    [
        (Poll(timed).until_true(is_ready), "needs a delay"),
        (Poll(timed).static_delay(1), "needs a condition"),
        (Poll(timed).static_delay(1).until_true(lambda result: True), "lambda"),
        (Poll(timed, at=timedelta(1)).static_delay(1).until_true(is_ready), r"keywords\['at'\]"),
        (poll().then(keep), "missing a required argument: .name"),
        (poll().static_delay(0), "delay"),
        (poll().timeout(-2), "timeout"),
    ],
)
def test_execute_refuses_a_poll_that_cannot_run_and_says_why(unfinished, words):
    with pytest.raises(ValueError, match=words):
        unfinished.execute()


@pytest.mark.parametrize(("timeout", "polls"), [(0, 1), (25, 3)])
def test_a_poll_times_out_at_its_timeout_after_at_least_one_look(timeout, polls):
    state = poll(NEVER).timeout(timeout).execute()
    advance(timeout)
    assert (fresh(state).status, state.iteration) == ("timed_out", polls)
    assert [each.status for each in marks("alert")] == ["timed_out"]


def test_the_default_timeout_is_a_day_and_minus_one_is_never():
    daily, endless = (
        each.static_delay(timedelta(hours=5)).execute() for each in (poll(NEVER), poll(NEVER).timeout(-1))
    )
    advance(timedelta(hours=23))
    assert fresh(daily).status == "polling"
    advance(timedelta(days=5))
    assert (fresh(daily).status, fresh(endless).status) == ("timed_out", "polling")


def test_an_error_is_a_miss_until_there_are_too_many_in_a_row():
    state = (
        Poll(sometimes, pattern="xx.xxx")
        .until_true(is_ready)
        .static_delay(10)
        .max_errors(3)
        .on_failure(alert)
        .execute()
    )
    advance(45, raise_errors=False)
    assert (fresh(state).status, state.errors) == ("polling", 2)
    assert "no answer" in state.error
    advance(10, raise_errors=False)
    assert (fresh(state).status, state.iteration, len(marks("alert"))) == ("failed", 6, 1)


def test_a_result_that_is_not_json_is_an_error():
    Poll(not_json).until_true(is_ready).static_delay(10).execute()
    with pytest.raises(ValueError, match=r"result\['at'\]"):
        drain()


@pytest.mark.parametrize(("failures", "status", "writes"), [(2, "succeeded", 1), (3, "failed", 0)])
def test_a_callback_that_raises_is_retried_alone(failures, status, writes):
    state = poll().then(keep_badly, failures=failures).retry(Retry(times=2)).execute()
    advance(100, raise_errors=False)
    assert (fresh(state).status, Write.objects.count(), len(marks("alert"))) == (status, writes, 1 - writes)
    assert (len(marks("polled p")), len(marks("kept"))) == (1, 3)


def test_an_id_names_one_poll_for_as_long_as_that_is_going():
    first = poll(NEVER).execute(id="export-7")
    assert poll().execute(id="export-7") == first
    assert poll().execute(id="EXPORT-7") != first
    assert first.cancel()
    assert (first.status, first.cancel()) == ("cancelled", False)
    assert poll().execute(id="export-7") != first
    drain()
    assert not marks("alert")


def test_a_callback_can_start_the_next_poll_under_the_same_id():
    poll().then(start_again).execute(id="chain")
    drain()
    assert PollState.objects.filter(key="chain", status="succeeded").count() == 3


def test_poll_now_skips_the_wait():
    state = poll(ready_at=2).static_delay(3600).execute()
    drain()
    assert state.poll_now()
    drain()
    assert fresh(state).status == "succeeded"


def test_a_request_poll_passes_its_providers_pause_and_its_feeds_check_but_not_its_handlers():
    state = of_a_request().then(keep, name="export").execute()
    with respond({"/export": in_turn({"ready": False}, 500, "oops", "slow down 100", {"ready": True})}) as sent:
        advance(125)
        assert (len(sent), fresh(state).iteration, state.errors) == (4, 3, 2)
        advance(10)
    assert (fresh(state).status, Write.objects.get().value) == ("succeeded", {"ready": True})
    assert not marks("handled")
    assert not marks("gave up")


@pytest.mark.usefixtures("still_clock")
def test_a_request_poll_that_times_out_or_is_cancelled_withdraws_its_request():
    Recording.provider.disable()
    timing_out, cancelled = of_a_request().timeout(100).execute(), of_a_request().execute()
    advance(99)
    assert QueuedPull.objects.count() == 2
    cancelled.cancel()
    advance(2)
    assert (fresh(timing_out).status, fresh(cancelled).status) == ("timed_out", "cancelled")
    assert list(Pull.objects.values_list("status", flat=True)) == ["cancelled"] * 2
    assert not Job.objects.exists()


def test_a_poll_whose_function_is_gone_waits():
    state = poll().execute()
    Job.objects.update(code="tests.site.feeds.gone")
    drain()
    assert (fresh(state).status, state.iteration) == ("polling", 0)


def cancel_all(result):
    mark("cancelled", count=PollState.objects.cancel())


def test_a_callback_that_cancels_every_poll_spares_its_own():
    sibling, state = poll(NEVER).execute(), poll().then(cancel_all).execute()
    drain()
    assert (fresh(state).status, fresh(sibling).status, [each.count for each in marks("cancelled")]) == (
        "succeeded",
        "cancelled",
        [1],
    )


def test_an_id_is_free_as_soon_as_its_running_poll_is_cancelled():
    dying = poll().execute(id="export")
    Job.objects.update(state=Job.State.RUNNING)
    dying.cancel()
    assert poll().execute(id="export") != dying


@pytest.mark.parametrize(
    ("asked", "waited"), [("120", 120), ("Mon, 01 Jan 2024 00:02:00 GMT", 120), ("3", 10), ("soon", 10)]
)
def test_the_next_poll_is_no_sooner_than_the_answer_asks(asked, waited):
    headers = {"Retry-After": asked, "Date": "Mon, 01 Jan 2024 00:00:00 GMT"}
    with respond({"/export": Response(202, headers, b'{"ready": false}')}):
        state = of_a_request().execute()
        advance(waited - 1)
        assert fresh(state).iteration == 1
        advance(2)
    assert fresh(state).iteration == 2
