import os
import signal
from dataclasses import dataclass
from typing import Any

import workflows
from pulling import Poll
from tests.site.feeds import is_ready, look
from tests.site.marks import hold, mark, marks
from tests.site.models import Write
from workflows import Retry, Work
from workflows.models import WorkUnit


def note(name, value=None):
    Write.objects.create(name=name, value=value)


def notes(name):
    return list(Write.objects.filter(name=name).order_by("pk").values_list("value", flat=True))


@dataclass
class Listener(Work):
    """Writes down the data of `times` events, or "late" if one takes more than `patience` seconds."""

    name: str = "heard"
    key: str | None = None
    times: int = 1
    patience: float | None = None

    def start(self):
        pause = self.pause_for("ping", key=self.key, then=self.heard)
        return pause if self.patience is None else pause.or_after(self.patience, then=self.late)

    def heard(self, event):
        note(self.name, event.data)
        self.times -= 1
        return self.start() if self.times else None

    def late(self):
        note(self.name, "late")


@dataclass
class Fragile(Work):
    """Its second step fails the first `failures` times."""

    failures: int = 1
    seen: int = 0

    def start(self):
        return self.pause_for("ping", then=self.handle)

    def handle(self, event):
        mark("tried")
        self.seen += 1
        note("handled", event.data)
        workflows.trigger("pong")
        if len(marks("tried")) <= self.failures:
            raise RuntimeError("not yet")


@dataclass
class Persistent(Fragile):
    retry = Retry(times=2, delay=10)


@dataclass
class Stuck(Work):
    """Its second step writes and sends an event, then waits for the test, or kills its worker."""

    how: str = "hold"

    def start(self):
        return self.pause_for("go", then=self.work)

    def work(self, event):
        note("worked", event.data)
        workflows.trigger("done")
        mark("working")
        if self.how == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        hold(f"worker {os.getpid()}")


def charge(amount, idempotency_key, failures=0):
    mark("charged", key=idempotency_key)
    if len(marks("charged")) <= failures:
        raise RuntimeError("declined")
    return {"charged": amount}


@dataclass
class Caller(Work):
    failures: int = 0
    tries: int = 0
    recovers: bool = False

    def start(self):
        note("started")
        return self.call(
            charge,
            amount=5,
            failures=self.failures,
            retry=Retry(times=self.tries, delay=10),
            then=self.paid,
            on_failure=self.declined if self.recovers else None,
        ).or_for("withdrawn", then=self.withdrawn)

    def paid(self, event):
        note("paid", event.data)

    def declined(self, event):
        note("declined", [event.status, event.error.splitlines()[0]])

    def withdrawn(self):
        note("withdrawn")


@dataclass
class Poller(Work):
    ready_at: int = 3
    poll_id: str | None = None

    def start(self):
        poll = Poll(look, name="export", ready_at=self.ready_at).until_true(is_ready).static_delay(10).timeout(100)
        return self.pause_for(poll.execute(id=self.poll_id), then=self.ready).or_for(
            "withdrawn", key=self.work_unit.pk, then=self.withdrawn
        )

    def ready(self, event):
        note("ready", event.data)

    def withdrawn(self):
        pass


@dataclass
class Parent(Work):
    child: int

    def start(self):
        return self.pause_for(WorkUnit.objects.get(pk=self.child), then=self.ended, on_failure=self.ended)

    def ended(self, event):
        note("child", [event.status, event.data])


@dataclass
class Holder(Work):
    value: Any = None

    def start(self):
        pass


def die_once(idempotency_key):
    mark("called", key=idempotency_key)
    if len(marks("called")) == 1:
        os.kill(os.getpid(), signal.SIGKILL)


@dataclass
class Unlucky(Work):
    def start(self):
        return self.call(die_once, then=self.done)

    def done(self):
        pass
