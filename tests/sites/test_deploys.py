"""A rolling deploy, in which an old cluster meets work whose code it lacks."""

from django.conf import settings

import workflows
from pulling import Poll
from pulling.models import Pull
from scheduled_actions.models import Job
from scheduled_actions.testing import drain
from tests.site.feeds import Recording, is_ready, keep
from tests.site.models import Write
from tests.sites.deployed.feeds import Added, added_look
from tests.sites.deployed.workflows import AddedWork, Extended
from tests.support.cluster import wait_for


def test_an_old_cluster_leaves_new_feeds_polls_and_steps_to_the_new_one(start_cluster, server):
    server.answers |= {f"/{name}": {"ready": True} for name in ("pull", "tick", "supplied", "poll", "old")}
    installed = {"INSTALLED_APPS": [*settings.INSTALLED_APPS, "tests.sites.deployed"]}
    workflows.start(Extended())
    drain()
    workflows.trigger("go")
    workflows.start(AddedWork())
    Added.pull("/pull")
    Added.schedule("listed", "/tick")
    Added.schedule("supplied")
    for name, poll in {"function": Poll(added_look), "request": Poll(Added.request("/poll"))}.items():
        poll.until_true(is_ready).static_delay(1).then(keep, name=name).execute()

    start_cluster(settings=installed, env={"TEST_OLD_CODE": "yes"})
    wait_for(lambda: Job.objects.stranded().count() == Job.objects.count() == 7)
    Recording.pull("/old")
    wait_for(Pull.objects.exists)
    assert list(Write.objects.values_list("name", flat=True)) == ["old"]

    start_cluster(settings=installed)
    wait_for(lambda: not Job.objects.exists())
    written = sorted(Write.objects.values_list("name", flat=True))
    assert written == ["function", "old", "pull", "request", "step", "supplied", "tick", "work"]
