"""Tests of docs/guides/overview.md, which are added to the `tests.py` of its app."""

from unittest import mock

from django.test import TestCase
from rates.feeds import Rates
from rates.models import Quote

from pulling.models import Pull
from pulling.testing import respond
from scheduled_actions.testing import drain


class ReplayTest(TestCase):
    def test_mended_code_gets_the_kept_response(self):
        Rates.pull("/rates.json")
        with respond({"/rates.json": {"EUR": 1.5}}), mock.patch.object(Rates, "on_response", side_effect=KeyError):
            drain(raise_errors=False)
        Pull.objects.filter(feed=Rates, status="failed").replay()
        drain()
        assert Quote.objects.get().price == 1.5
