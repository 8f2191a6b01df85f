from dataclasses import dataclass
from decimal import Decimal

from django.dispatch import receiver

from workflows import Retry, Work
from workflows.signals import unit_completed

from .feeds import poll
from .models import perform


@dataclass
class Step(Work):
    name: str

    def start(self):
        perform(self.name)


@dataclass
class RetriedStep(Step):
    retry = Retry(times=1, delay="30m")


@dataclass
class Announced(Step):
    pass


@receiver(unit_completed, sender=Announced)
def on_completed(unit, **_):
    perform(f"signal that {unit.key} completed")


@dataclass
class Payment(Work):
    name: str
    amount: Decimal = Decimal("0.10")

    def start(self):
        return self.pause_for("paid", key=self.name, then=self.paid)

    def paid(self, event):
        self.amount += Decimal(event.data["amount"])
        perform(self.name)


@dataclass
class Sleep(Step):
    def start(self):
        return self.sleep("30m", then=self.woken)

    def woken(self):
        perform(self.name)


@dataclass
class Call(Step):
    def start(self):
        return self.call(perform, name=self.name, then=self.returned)

    def returned(self, event):
        perform(f"step after {event.data}")


@dataclass
class AwaitPoll(Step):
    delay: str = "30m"

    def start(self):
        return self.pause_for(poll(self.name, delay=self.delay), then=self.ended)

    def ended(self, event):
        perform(f"step after {event.data['name']}")
