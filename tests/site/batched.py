"""Work for the tests of batches."""

import os
import signal
from dataclasses import dataclass

from scheduled_actions import batch, task
from scheduled_actions.models import Batch
from tests.site.marks import hold, mark, marks
from tests.site.models import Write
from workflows import Work


@task
def branch(plan):
    """A plan is a text, which fails if it begins with "fail", or a list of plans to ask for."""
    mark("ran", plan=plan)
    if str(plan).startswith("fail"):
        raise RuntimeError("It was told to.\nOn a second line.")
    if isinstance(plan, list):
        branch.enqueue_many([(each,) for each in plan])


@task
async def branch_later(plan):
    await branch.aenqueue(plan)


@task
def cancel_then_ask():
    Batch.objects.cancel()
    branch.enqueue("ok")


@task
def open_another():
    with batch("inner", then=report):
        branch.enqueue("ok")


@task
def ask_when_told(label):
    mark("began", label=label)
    try:
        hold(label)
    finally:
        branch.enqueue("too late")


def report(batch):
    Write.objects.create(name=batch.name, value=batch.counts | {"status": batch.status})


def report_and_ask(batch):
    report(batch)
    branch.enqueue("fail")


def report_at_the_second_try(batch):
    report(batch)
    mark("reported")
    if len(marks("reported")) == 1:
        raise RuntimeError("The mail server is away.")


def report_and_die_once(batch):
    report(batch)
    mark("reported")
    if len(marks("reported")) == 1:
        os.kill(os.getpid(), signal.SIGKILL)


def reports():
    return list(Write.objects.order_by("pk").values_list("name", flat=True))


def state(batch):
    """Return its status, and those of its counts that are not zero."""
    batch.refresh_from_db()
    return batch.status, {name: count for name, count in batch.counts.items() if count}


@dataclass
class Nightly(Work):
    plan: list

    def start(self):
        with batch("nightly") as nightly:
            branch.enqueue_many([(each,) for each in self.plan])
        return self.pause_for(nightly, then=self.done, on_failure=self.failed)

    def done(self, event):
        Write.objects.create(name="done", value=event.data)

    def failed(self, event):
        Write.objects.create(name="failed", value=event.data)
