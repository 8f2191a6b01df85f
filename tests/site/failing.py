"""Work of every kind that fails, with secrets in hand and things left in Sentry's scope."""

import os
import signal
from dataclasses import dataclass

from logging_json import Logger
from pulling import Credentials, Feed, Retry, Sync, paging
from scheduled_actions import action, task
from scheduled_actions.engine import registry
from tests.site.feeds import Base
from tests.site.marks import hold
from tests.site.models import Country, Write
from workflows import Work

log = Logger(__name__)
TWICE = Retry(times=1, delay=0)
SECRET = "-".join(["hush", "hush"])  # In parts, since an event quotes the source around each frame.


def fail(name):
    import sentry_sdk

    held = f"{SECRET}-{name}"
    sentry_sdk.set_tag(f"job-{name}", "yes")
    sentry_sdk.set_user({"id": name})
    sentry_sdk.add_breadcrumb(category="job", message=name, data={"http.query": f"k={held}"})
    Write.objects.filter(name=held).exists()
    log.info("Failing", job=name)
    raise ValueError(f"{name} was refused: password={held}")


@action
def an_action(context):
    fail("action")


@task(retry=TWICE)
def a_task():
    fail("task")


@task(retry=Retry(times=0))
def dies():
    os.kill(os.getpid(), signal.SIGKILL)


@task(timeout=0.05)
def overruns():
    hold("never")


@task
def asks():
    Quiet.pull("/fine?page=1")


class Secretive(Base):
    def credentials(self):
        return Credentials(headers={"X-Key": f"{SECRET}-header"}, params={"k": f"{SECRET}-param"})


class Quiet(Feed):
    provider = Secretive
    retry = TWICE


class Refused(Quiet):
    pass


class Polled(Quiet):
    pass


class Raising(Quiet):
    retry = None

    def on_response(self, response):
        fail("pull")


class Together(Quiet):
    def on_responses(self, responses):
        if any(response.text == "bad" for response in responses):
            raise KeyError("bad")


class Pages(Sync):
    provider = Secretive
    path = "/pages"
    model = Country
    key = "code"
    fields = {"code": "code"}
    retry = None

    def is_removed(self, record):
        return False

    def parse(self, response):
        fail("sync")


class Loop(Pages):
    path = "/loop"
    paging = paging.NextUrl("next")

    def parse(self, response):
        return []


def a_source():
    fail("poll")


def a_callback(batch):
    fail("then")


def never(result):
    return False


@dataclass
class Steps(Work):
    retry = TWICE

    def start(self):
        return self.pause_for("go", then=self.second)

    def second(self, event):
        fail("step")


@registry.internal_job("a-chore")
def a_chore(name):
    fail(name)
