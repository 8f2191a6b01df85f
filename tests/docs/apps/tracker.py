"""Tests of docs/guides/model.md and docs/syncs.md, which are added to the `tests.py` of its app."""

import json

from django.test import TestCase
from tracker.feeds import Export, Issues, SearchedIssues
from tracker.models import Issue

from pulling.testing import respond
from scheduled_actions.testing import drain, start_cluster

RECORD = {"number": 1, "title": "It hangs", "user": {"login": "ann"}, "updated_at": "2025-03-01T09:00:00Z"}


class IssuesTest(TestCase):
    def test_an_issue_is_stored_and_then_changed_by_a_webhook(self):
        start_cluster()
        with respond({"/repos/acme/site/issues": [RECORD]}):
            drain()
        assert Issue.objects.get().author == "ann"

        Issues.apply([RECORD | {"title": "It is slow"}], repo="site")
        assert Issue.objects.get().title == "It is slow"

    def test_a_graphql_error_fails_the_run_with_its_message(self):
        run = SearchedIssues.run(repo="site")
        with respond({"/graphql": {"errors": [{"message": "No field titel"}]}}):
            drain()
        run.refresh_from_db()
        assert run.status == "failed"
        assert "No field titel" in run.error

    def test_an_export_is_written_in_chunks(self):
        Export.pull("/export")
        with respond({"/export": "\n".join(json.dumps(RECORD | {"number": number}) for number in range(1001))}):
            drain()
        assert Issue.objects.count() == 1001
