"""Detects when an instance starts failing and when it recovers, and tells its owners once of each."""

from collections.abc import Collection

from django.conf import settings
from django.core.mail import EmailMessage

from scheduled_actions.engine import clock, internal_jobs, registry
from scheduled_actions.models import ActionInstance, Execution

MOST_SKIPS = 3


def count_skips(instance: ActionInstance, skipped: int) -> None:
    """Add to a locked instance's count of runs skipped in a row."""
    skips = instance.skips = instance.skips + skipped
    ActionInstance.objects.filter(pk=instance.pk).update(skips=skips)
    if skips >= MOST_SKIPS:
        why = "an earlier one had not ended, or no worker was free within the trigger's grace"
        _mark_failing(instance, "keeps being skipped", f"{skips} runs in a row were skipped: {why}.")


def forget_skips(ids: Collection[int]) -> None:
    """Reset the counts of those instances that nobody else has locked."""
    skipping = ActionInstance.objects.filter(pk__in=ids, skips__gt=0).locked(skip=True)
    ActionInstance.objects.filter(pk__in=list(skipping.values_list("pk", flat=True))).update(skips=0)


def record(instance: ActionInstance, execution: int, status: str, error: str) -> None:
    """Take note of how a locked instance's execution ended."""
    if instance.skips and status not in Execution.LIVE:
        ActionInstance.objects.filter(pk=instance.pk).update(skips=0)
    if status in Execution.BAD:
        _mark_failing(instance, "is failing", f"Execution #{execution} ended as {status}.\n\n{error}")
    elif status == Execution.Status.COMPLETED and instance.failing_since:
        ActionInstance.objects.filter(pk=instance.pk).update(failing_since=None)
        since = f"{instance.failing_since:%Y-%m-%d %H:%M:%S %Z}"
        _mail_owners(instance, "has recovered", f"Execution #{execution} completed. The trouble began at {since}.")


def _mark_failing(instance: ActionInstance, what: str, detail: str) -> None:
    if not instance.failing_since:
        instance.failing_since = clock.now()
        ActionInstance.objects.filter(pk=instance.pk).update(failing_since=instance.failing_since)
        _mail_owners(instance, what, f"{detail}\n\nThere will be no more mail about this until it recovers.")


def _mail_owners(instance: ActionInstance, what: str, detail: str) -> None:
    to = instance.owners or [admin if isinstance(admin, str) else admin[1] for admin in settings.ADMINS]
    if to or instance.watchers:
        subject = " ".join(f"{instance} {what}".split())
        body = f"{subject}, as of {clock.now():%Y-%m-%d %H:%M:%S %Z}.\n\n{detail}\n"
        internal_jobs.later(send_mail, subject=subject, body=body, to=to, cc=instance.watchers)


@registry.internal_job("send-action-mail")
def send_mail(subject: str, body: str, to: list[str], cc: list[str]) -> None:
    EmailMessage(f"{settings.EMAIL_SUBJECT_PREFIX}{subject}", body, settings.SERVER_EMAIL, to, cc=cc).send()
