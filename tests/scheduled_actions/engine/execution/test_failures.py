from types import SimpleNamespace

import pytest

from scheduled_actions.engine import Interrupted, NextTry, Retry, Shift, StopReason, WorkerLost, failures, next_try

RULE = Retry(times=2, delay=10)


def job(crashes=0, stop_reason=StopReason.NONE):
    return SimpleNamespace(code="any", crashes=crashes, stop_reason=stop_reason)


class TimedOutShift(Shift):
    """All user code runs past its deadline."""

    def __init__(self):
        pass

    def run_user_code(self, job, code, timeout, *, cancellable=False):
        assert timeout
        raise Interrupted(StopReason.TIMED_OUT)


def test_the_rule_gives_each_wait_until_its_tries_are_used_up():
    decisions = [next_try(OSError(), RULE, tries=tries) for tries in range(3)]
    assert decisions == [NextTry(10, True), NextTry(20, True), None]
    assert next_try(OSError(), None, tries=0) is None


def test_the_default_applies_only_to_a_rule_without_when():
    assert not next_try(OSError(), RULE, tries=0, by_default=False)
    assert next_try(OSError(), Retry(when=OSError), tries=0, by_default=False)


def test_a_rule_may_be_loaded_late():
    stored = RULE.to_json() | {"from_a_newer_version": 1}
    assert next_try(OSError(), lambda: Retry.from_json(stored), tries=0) == NextTry(10, True)


@pytest.mark.parametrize("rule", [Retry(when=lambda error: True), lambda: RULE], ids=["when", "loading"])
def test_a_rule_that_hangs_gives_no_further_try(rule, caplog):
    assert next_try(OSError(), rule, tries=0, job=job(), shift=TimedOutShift()) is None
    assert "callback for any failed" in caplog.text


def test_a_rule_with_no_user_code_needs_no_deadline():
    assert next_try(OSError(), RULE, tries=0, job=job(), shift=TimedOutShift())


def test_a_job_that_hung_fails_that_try_and_may_have_another():
    hung = job(crashes=1, stop_reason=StopReason.TIMED_OUT)
    assert isinstance(error := failures.error_from_last_try(hung), TimeoutError)
    assert next_try(error, RULE, tries=0, job=hung)


def test_a_job_that_keeps_killing_workers_fails_for_good_and_its_hooks_get_one_chance():
    assert failures.error_from_last_try(job(crashes=4)) is None
    assert isinstance(error := failures.error_from_last_try(job(crashes=5)), WorkerLost)
    assert next_try(error, RULE, tries=0, job=job(crashes=5)) is None
    assert [failures.may_call_failure_hooks(job(crashes)) for crashes in (5, 6)] == [True, False]
