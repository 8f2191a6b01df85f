from pulling.models import PollState, Pull, QueuedPull, ScheduledPull
from tests.operating.commands import run
from tests.operating.scene import MARKUP
from tests.site.customers import Tenants
from tests.site.feeds import Other, Recording


def test_pulls_and_polls_are_managed(scene):
    for line in (
        "pulls reschedule --prefix match: --every 5 --priority high",
        "pulls enable silent",
        "pulls run silent",
        "pulls enable --provider otherprovider",
        "pulls resume MeteredProvider",
        "pulls retry --feed Recording",
        f"pulls cancel --queued {scene.waiting.pk}",
        f"pulls disable --provider {Tenants.dotted_path} --account open",
        f"pulls enable --provider {Tenants.dotted_path} --account open",
        f"pulls forget {Tenants.dotted_path} --account open",
        f"pulls resume {Tenants.dotted_path} --account {MARKUP}",
        "pulls disable own --account open",
        "pulls cancel --queued --account off",
        f"pulls remove {Tenants.dotted_path} --account off",
        f"polls run {scene.poll.pk}",
        f"polls cancel {scene.poll.pk}",
    ):
        assert run(f"{line} --json").json() == {"matched": 1, "changed": 1}, line

    schedule = ScheduledPull.objects.get(pk=scene.schedule.pk)
    assert (schedule.every, schedule.priority) == (5, -100)
    assert sorted(pull.feed for pull in QueuedPull.objects.all()) == [Other.dotted_path, Recording.dotted_path]
    assert PollState.objects.get(pk=scene.poll.pk).status == "cancelled"


def test_ready_pulls_are_listed_in_the_order_of_sending(db):
    for path, priority in {"/second": 0, "/third": 0, "/first": -1}.items():
        Recording.pull(path, priority=priority)

    listed = run("pulls queue --state ready --json").json()

    assert [row["request"].rpartition("/")[2] for row in listed] == ["first", "second", "third"]


def test_replay_is_narrowed_by_feed_and_by_account(scene):
    assert run("pulls replay --feed Recording --all --json").json()["matched"]
    assert run("pulls replay --feed Recording --all --account open --json").json()["matched"] == 0


def test_replay_says_why_responses_are_not_kept(scene):
    Pull.objects.update(kept_until=None)
    assert "keep_responses" in run("pulls replay --feed Recording --all").err
    Pull.objects.update(kept_until="2999-01-01T00:00Z")
    assert "keep_responses" not in run("pulls replay --feed Recording --all").err


def test_a_feed_whose_code_is_gone_is_named_by_its_stored_path(scene):
    QueuedPull.objects.filter(account=None).update(code="gone.Feed")

    assert run("pulls cancel --queued --feed gone.Feed --json").json()["changed"] == 1
    assert "No feed is named gone.Feed" in run("pulls queue --feed gone.Feed").err
