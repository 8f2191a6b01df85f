from dataclasses import dataclass

import workflows
from scheduled_actions import Retry
from tests.chaos.site.models import note
from tests.chaos.site.witness import tell


def call_out(number):
    return tell("unit", number, "call")


@dataclass
class Relay(workflows.Work):
    """Waits for an event from outside, then for one of its own, and then for a call."""

    number: int

    def start(self):
        note("unit", self.number, "step-1")
        return self.pause_for("go", key=self.number, then=self.going)

    def going(self, event):
        note("unit", self.number, "step-2")
        workflows.trigger("echo", key=self.number)
        return self.pause_for("echo", key=self.number, then=self.echoed)

    def echoed(self, event):
        note("unit", self.number, "step-3")
        return self.call(call_out, number=self.number, retry=Retry(times=20, delay=0), then=self.called)

    def called(self, event):
        note("unit", self.number, "done")
