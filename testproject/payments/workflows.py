from dataclasses import dataclass
from datetime import timedelta
from decimal import Decimal
from enum import StrEnum
from typing import Any

from django.dispatch import receiver

import workflows
from logging_json import Logger
from pulling import Poll
from scheduled_actions.signals import cluster_started
from testproject.payments import bank
from testproject.payments.models import Payment
from workflows import Event, Pause, Retry, Work

log = Logger(__name__).component("payments")


class WorkType(StrEnum):
    NOTIFICATION = "notification"
    PAYMENT = "payment"
    CONFIRMATION = "confirmation"
    APPROVAL = "approval"


class NotificationWork(Work):
    def start(self) -> Pause:
        return self.pause_for(WorkType.NOTIFICATION, then=self.notify)

    def notify(self, event: Event) -> Pause:
        log.info("Sending notification email %s", event.data)
        return self.start()


class PaymentWork(Work):
    def start(self) -> Pause:
        return self.pause_for(WorkType.PAYMENT, then=self.requested)

    def requested(self, event: Event) -> Pause:
        workflows.start(ConfirmationWork(event.data))
        return self.start()


@dataclass
class ConfirmationWork(Work):
    account: str

    def start(self) -> Pause:
        log.info("Waiting for confirmation %s", self.account)
        workflows.trigger(WorkType.NOTIFICATION, self.account)
        return self.pause_for(WorkType.CONFIRMATION, key=self.account, then=self.confirmed)

    def confirmed(self, event: Event) -> None:
        log.info("Sending payment %s", self.account)
        Payment.objects.create(account=self.account)


@dataclass
class Payout(Work):
    """Start the export, poll until it is ready, wait a day for approval, then pay."""

    account: str
    amount: Decimal | None = None

    def start(self) -> Pause:
        return self.call(bank.request_export, account=self.account, retry=Retry(times=5), then=self.requested)

    def requested(self, event: Event) -> Pause:
        poll = Poll(bank.fetch_export, number=event.data).until_true(bank.is_ready).static_delay(5).timeout(3600)
        return self.pause_for(poll.execute(), then=self.exported)

    def exported(self, event: Event) -> Pause:
        self.amount = Decimal(event.data["balance"])
        approval = self.pause_for(WorkType.APPROVAL, key=self.account, then=self.approved)
        return approval.or_after(timedelta(days=1), then=self.lapsed)

    def approved(self, event: Event) -> None:
        Payment.objects.create(account=self.account, amount=self.amount)

    def lapsed(self) -> None:
        log.warning("Nobody approved the payout to %s", self.account)


@receiver(cluster_started)
def start_standing_units(**_: Any) -> None:
    workflows.start(NotificationWork(), id="notifications")
    workflows.start(PaymentWork(), id="payments")
