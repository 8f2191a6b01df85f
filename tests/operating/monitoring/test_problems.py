from datetime import timedelta

import pytest

import workflows
from pulling.models import AccountState, FeedState, ProviderState, QueuedPull, ScheduledPull, Tally
from scheduled_actions import IntervalTrigger
from scheduled_actions.models import ActionInstance, Cluster, Job, MissingCode, Trigger
from scheduled_actions.monitoring.health import Report
from scheduled_actions.testing import drain, now
from tests.operating.scene import beating_cluster, register
from tests.site.actions import Note
from tests.site.customers import Plain
from tests.site.feeds import Metered, OneAtATime, OnePerSecond, Recording, Watched
from tests.site.workflows import Listener
from workflows.models import WorkUnit

LONG = timedelta(minutes=5)


def found():
    return [(problem.kind, problem.critical) for problem in Report().problems]


def cause(kind):
    return next(problem.cause for problem in Report().problems if problem.kind == kind)


def make_late():
    Job.objects.update(due_at=now() - LONG)


def test_a_live_cluster_with_work_that_is_recent_or_not_yet_due_is_well(cluster):
    register().execute()
    Recording.pull("/tomorrow", delay=86_400)

    assert found() == []


def test_a_silent_cluster_is_critical_only_if_it_is_the_last(db):
    assert found() == [("no_cluster", True)]
    beating_cluster(ago=31)
    assert "suspended" in cause("no_cluster")
    beating_cluster()
    assert found() == [("silent_cluster", False)]


def test_a_job_or_a_trigger_that_has_been_due_too_long_is_overdue(cluster):
    instance = register(trigger=IntervalTrigger(60), concurrency="allow")
    Trigger.objects.update(wake_at=now() - LONG)
    assert found() == [("overdue", True)]

    instance.execute()
    instance.disable()
    make_late()
    assert found() == [("overdue", True)]
    assert "busy or stuck" in cause("overdue")


def test_a_queue_that_nobody_serves_is_named_at_once_and_is_critical_later(cluster):
    Cluster.objects.update(queues=["default"])
    register(queue="heavy", concurrency="allow").execute()

    assert found() == [("unserved_queue", False)]
    make_late()
    assert "serves the queue heavy" in cause("overdue")


def test_work_whose_code_no_cluster_has_is_reported_once_and_by_name(cluster):
    register(concurrency="allow").execute()
    MissingCode.objects.create(cluster=cluster.pk, code=Note.dotted_path)
    make_late()

    assert found() == [("missing_code", True)]
    assert Note.dotted_path in cause("missing_code")


def test_skips_are_critical_and_failures_a_warning_until_the_instance_is_disabled(cluster):
    instance = register()
    ActionInstance.objects.update(failing_since=now())
    assert found() == [("failing", False)]
    ActionInstance.objects.update(skips=3)
    assert found() == [("skipped", True)]
    instance.disable()
    assert found() == []


def test_many_problems_of_a_kind_are_summed_up(cluster):
    for number in range(9):
        register(str(number))
    ActionInstance.objects.update(failing_since=now())

    assert [problem.title for problem in Report().problems][5:] == ["4 more failing instances"]
    ActionInstance.objects.filter(name__in=["0", "1", "2"]).disable()
    assert [problem.title for problem in Report().problems][5:] == ["1 more failing instance"]


@pytest.mark.parametrize(
    ("feed", "state", "words"),
    [
        (Recording, lambda: {"enabled": False}, "disabled"),
        (Recording, lambda: {"paused_until": now() + LONG}, "resumes in"),
        (OnePerSecond, lambda: {"next_slot": now().timestamp() + 60}, "limit of 1 a second"),
        (Metered, lambda: {"buckets": {"3600": [[now().timestamp(), 5]]}}, "quota of 5/h is used up"),
    ],
)
def test_a_backlog_behind_a_providers_limit_is_no_failure_of_the_engine(cluster, feed, state, words):
    feed.pull("/late")
    row = ProviderState.objects.filter(pk=feed.provider.state().pk)
    make_late()
    assert found() == [("overdue", True)]

    row.update(**state())

    assert Report().passes()
    assert words in cause("backlog")


def test_a_provider_with_all_its_seats_taken_is_no_failure_either(cluster):
    OneAtATime.provider.state()
    OneAtATime.pull_many(["/1", "/2"])
    make_late()
    assert not Report().passes()

    Job.objects.filter(pk=Job.objects.earliest("pk").pk).update(state=Job.State.RUNNING)

    assert found() == [("backlog", False)]


def test_a_feed_is_stale_by_the_clock_even_if_no_dispatcher_has_marked_it(cluster):
    FeedState.objects.create(feed=Watched.dotted_path, watched_since=now() - LONG)
    assert found() == [("stale_feed", False)]
    Watched.provider.disable()
    assert "disabled" in cause("stale_feed")
    Watched.provider.enable()
    Tally.objects.create(feed=Watched.dotted_path, succeeded=1, last_success_at=now())
    assert found() == []


def test_a_provider_whose_seat_has_only_just_come_free_is_still_at_its_limit(cluster):
    OneAtATime.provider.state()
    OneAtATime.pull("/late")
    make_late()
    Tally.objects.create(feed=OneAtATime.dotted_path, last_success_at=now() - LONG)
    assert found() == [("overdue", True)]

    Tally.objects.create(feed=OneAtATime.dotted_path, last_success_at=now() + LONG)  # However slowly this runs.

    assert "limit of 1 at a time" in cause("backlog")


def test_nothing_runs_while_every_cluster_is_stopping_and_no_lock_is_blamed(cluster):
    Cluster.objects.update(stopping=True)
    assert [(each.title, each.critical) for each in Report().problems] == [("The only cluster is stopping", True)]

    register(trigger=IntervalTrigger(60))
    Trigger.objects.update(wake_at=now() - LONG)
    assert cause("overdue") == "Every cluster is stopping, and takes no more work."

    Trigger.objects.all().delete()
    beating_cluster()
    assert found() == []


@pytest.mark.parametrize(
    ("model", "gone", "end"),
    [
        (ActionInstance, {"action": "gone.Code"}, "disable"),
        (ActionInstance, {"listeners": ["gone.Code"]}, "disable"),
        (ScheduledPull, {"feed": "gone.Code"}, "disable"),
        (WorkUnit, {"name": "gone.Code"}, "cancel"),
    ],
)
def test_a_row_whose_code_is_gone_is_a_problem_before_it_has_a_job(cluster, model, gone, end):
    register(trigger=IntervalTrigger(600))
    Recording.schedule("later", "/later", every=600, delay=600)
    workflows.start(Listener(name="ann"))
    drain()
    assert found() == []

    model.objects.update(**gone)

    [problem] = Report().problems
    assert (problem.kind, problem.model, problem.pk) == ("missing_code", model, model.objects.get().pk)
    assert "gone.Code" in problem.cause
    getattr(model.objects.all(), end)()
    assert "The code of" not in str(Report().problems)


def test_a_spent_quota_is_a_problem_as_soon_as_it_holds_a_pull_for_long(cluster):
    row = ProviderState.objects.filter(pk=Metered.provider.state().pk)
    row.update(buckets={"3600": [[now().timestamp(), 5]]})
    assert found() == []

    Metered.pull("/held")

    assert found() == [("backlog", False)]
    assert "5/h is used up. There is room again in " in cause("backlog")


def test_an_accounts_spent_quota_is_a_problem_while_it_holds_pulls(cluster):
    for key in ("ann", "bob"):
        Plain.provider.for_account(key).configure(rate="5/d")
    AccountState.objects.update(buckets={"86400": [[now().timestamp(), 5]]})
    Plain.pull_many(["/one", "/two"], account="ann")
    drain()

    [problem] = Report().problems

    assert problem.title.startswith("2 pulls held back by the account ann of ")
    assert (problem.critical, problem.pk) == (False, AccountState.objects.get(key="ann").pk)
    assert "5/d is used up. There is room again in " in problem.cause
    QueuedPull.objects.cancel()
    assert found() == []


def test_a_providers_spent_quota_is_a_problem_for_its_accounts_pulls_too(cluster):
    ProviderState.objects.filter(pk=Metered.provider.state().pk).update(buckets={"3600": [[now().timestamp(), 5]]})
    Metered.pull("/held", account="ann")

    drain()

    assert "5/h is used up" in cause("backlog")
