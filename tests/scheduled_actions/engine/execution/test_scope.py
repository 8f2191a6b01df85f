"""Each job starts clean of what the one before it left behind."""

from contextvars import Context

import sentry_sdk  # noqa: F401  (Jobs get a scope of their own once it is imported.)
from django.core.cache import caches

import workflows
from pulling import Poll
from pulling.testing import respond
from scheduled_actions.engine import in_own_context
from scheduled_actions.models import ActionInstance
from scheduled_actions.testing import drain
from tests.site import feeds, trouble
from tests.site.marks import marks


def test_no_lane_leaves_a_jobs_language_zone_precision_or_sentry_user_to_the_next(db, monkeypatch):
    monkeypatch.setattr(feeds.Posting, "on_response", trouble.leave_things_behind)
    monkeypatch.setattr(feeds.Posting, "scheduled_requests", lambda *_: trouble.leave_things_behind() and ["/a"])
    instance = ActionInstance.objects.register(name="untidy", action=trouble.untidy, concurrency="allow")
    with respond({"http://provider.test/a": "ok"}):
        for number in range(2):
            instance.execute()
            feeds.Posting.schedule(f"once {number}")
            workflows.start(trouble.Untidy())
            Poll(trouble.leave_things_behind).until_true(feeds.is_ready).static_delay(1).execute()
            drain()
    assert [each.found for each in marks("untidy")] == [trouble.CLEAN] * 10


def test_jobs_share_their_threads_cache_clients():
    thread = Context()
    first, second = (thread.run(in_own_context, lambda: caches["default"]) for _ in range(2))
    assert first is second
