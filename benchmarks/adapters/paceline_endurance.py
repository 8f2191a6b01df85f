"""Paceline as in `paceline`, with what the long and large runs need to fill and to watch its tables."""

from django.db import transaction

from benchmarks.adapters.paceline import *  # noqa: F403
from benchmarks.adapters.paceline import PATH, instance
from benchmarks.common import SCRATCH
from benchmarks.site.actions import Noop
from benchmarks.site.feeds import Matches
from benchmarks.throwaway import multiply
from pulling.models import Pull
from scheduled_actions import IntervalTrigger
from scheduled_actions.models import ActionInstance, Execution, Job

atomic = transaction.atomic


def pulled():
    return Matches.statistics().succeeded


def worked():
    return pulled() + Execution.objects.count()


def history():
    return Pull.objects.count()


def tick(count, every):
    for number in range(count):
        trigger = IntervalTrigger(every)
        ActionInstance.objects.register(name=str(number), action=Noop, parameters={"number": number}, trigger=trigger)


def touch_everything():
    """Make each kind of call that a site's long transaction may have made."""
    Matches.pull(f"{PATH}-1")
    Matches.schedule("held", f"{PATH}-2", every=3600)
    instance().execute({"number": -3})


def fill(history, tomorrow):
    """Keep one ended pull, one ended execution and one pull due tomorrow, and let the database copy them."""
    for model in (Pull, Execution):
        model.objects.exclude(pk=model.objects.latest().pk).delete()
        multiply(model.objects.get(), range(history // 2))
    Matches.pull(f"{PATH}0", delay=86_400)
    multiply(Job.objects.get(), range(1, tomorrow), key="key + n", wake_at="wake_at + n * interval '1 ms'")


def all_executions_ended():
    return not Job.objects.filter(state__in=(Job.State.READY, Job.State.RUNNING)).exists()


def forget_clusters():
    for started in SCRATCH.glob("cluster-*"):
        started.unlink()
