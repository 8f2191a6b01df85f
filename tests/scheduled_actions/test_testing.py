import time
import unittest
from datetime import timedelta

import pytest
from django.db import IntegrityError
from django.test import TestCase
from django.utils import timezone

from scheduled_actions.engine import clock
from scheduled_actions.testing import advance, now
from tests.scheduled_actions.helpers import run
from tests.site.models import Write


def is_real_time():
    return abs(now() - timezone.now()) < timedelta(minutes=1)


@pytest.mark.django_db
@pytest.mark.parametrize("run", range(2))
def test_the_clock_goes_back_after_each_pytest_test(run):
    assert is_real_time()
    advance(timedelta(days=1))
    assert now() - timezone.now() > timedelta(hours=23)


@pytest.mark.django_db
@pytest.mark.parametrize(
    "difference",
    [
        lambda: clock.monotonic() - time.monotonic(),
        lambda: clock.to_monotonic(time.time()) - time.monotonic(),
        lambda: clock.from_monotonic(time.monotonic()) - time.time(),
    ],
)
def test_monotonic_time_is_real_at_the_next_tests_first_reading(difference, monkeypatch, django_assert_num_queries):
    advance(timedelta(days=1))
    monkeypatch.setenv("PYTEST_CURRENT_TEST", "the_next_test (call)")
    with django_assert_num_queries(0):
        assert abs(difference()) < 60


@pytest.mark.django_db
def test_the_clock_goes_back_after_each_unittest_test():
    now()

    class Case(unittest.TestCase):
        def runTest(self):
            advance(86_400)

    assert Case().run().wasSuccessful()
    assert clock.stand_in is None
    assert is_real_time()


@pytest.mark.django_db
def test_a_database_error_in_an_action_leaves_the_tests_transaction_usable():
    execution = run(lambda context: [Write.objects.create(pk=1), Write.objects.create(pk=1)])
    assert IntegrityError.__name__ in execution.error


class InsideATestCase(TestCase):
    def test_advancing_backwards_is_refused(self):
        with pytest.raises(ValueError, match="duration"):
            advance(-1)
