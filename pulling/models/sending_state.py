from datetime import datetime, timedelta
from typing import Any, Self, TypeVar

from django.db import models
from django.db.transaction import atomic

from scheduled_actions.engine import ExactJSONField, PrimaryQuerySet, Row, clock, storable

# One that no pull has tested for so long may have recovered, and is no longer reported as down.
NOT_PROBED_FOR = timedelta(minutes=10)
CAUSE_LENGTH = 400
NO_CREDENTIALS = {"credentials": "", "login_failing_since": None, "login_retry_at": None}

S = TypeVar("S", bound="SendingState")


class SendingStateQuerySet(PrimaryQuerySet[S]):
    """Each verb returns the number of rows that it changed."""

    def enable(self) -> int:
        return self.filter(enabled=False)._open_up(enabled=True, disabled_reason="", revoked_at=None)

    def disable(self, reason: str = "") -> int:
        return self.filter(enabled=True).update(enabled=False, disabled_reason=as_cause(reason))

    def pause(self, until: datetime, reason: str) -> int:
        """Send nothing until then, unless a longer pause is on already."""
        return self.exclude(paused_until__gte=until).update(paused_until=until, pause_reason=as_cause(reason))

    def resume(self) -> int:
        """End a pause early, and let pulls go to one that counts as down."""
        return (self.paused() | self.down())._open_up(paused_until=None, probe_at=None, failures=0, login_retry_at=None)

    def forget_credentials(self) -> int:
        return self._open_up(**NO_CREDENTIALS, credentials_version=models.F("credentials_version") + 1)

    def down(self) -> Self:
        return self.filter(SendingState.is_down())

    def paused(self) -> Self:
        return self.filter(paused_until__gt=clock.now())

    def _open_up(self, **changes: Any) -> int:
        """Make changes that may let waiting pulls go."""
        with atomic():
            self._wake()
            return self.update(**changes)

    def _wake(self) -> None:
        raise NotImplementedError


class SendingState(Row):
    """What all workers share about sending to a provider, or for one of its accounts. A claim holds this row's lock."""

    enabled = models.BooleanField(default=True)
    disabled_reason = models.CharField(max_length=500, db_default="", default="")
    revoked_at = models.DateTimeField(null=True, help_text="Set while it is disabled because `Revoked` was raised.")
    paused_until = models.DateTimeField(null=True)
    pause_reason = models.TextField(default="")
    next_slot = models.FloatField(default=0)
    buckets = ExactJSONField(default=dict)
    allowances = ExactJSONField(null=True, help_text="What responses have said is left, by the name of each limit.")

    failing_since = models.DateTimeField(null=True, help_text="Since then, requests have failed as in an outage.")
    failures = models.BigIntegerField(db_default=0, help_text="The pulls that have failed so, and the probes since.")
    last_failure = models.CharField(max_length=500, db_default="")
    last_failure_at = models.DateTimeField(null=True)
    probe_at = models.DateTimeField(null=True, help_text="While it is down: when a request may next test it.")
    recovered_at = models.DateTimeField(null=True, help_text="When it last stopped failing.")
    outage_ended_at = models.DateTimeField(null=True, help_text="When it last answered a pull that had failed.")

    credentials = models.TextField(db_default="", help_text="Those that have a ttl, encrypted. Never show them.")
    credentials_version = models.BigIntegerField(db_default=0, help_text="Goes up when those in use are replaced.")
    login_failing_since = models.DateTimeField(null=True, help_text="Since then, `credentials()` has raised.")
    login_retry_at = models.DateTimeField(null=True)

    class Meta(Row.Meta):
        abstract = True

    @staticmethod
    def is_down() -> models.Q:
        """Return `down` as a query's condition."""
        since = clock.now() - NOT_PROBED_FOR
        return models.Q(probe_at__gt=since) | models.Q(login_retry_at__gt=since)

    @property
    def paused(self) -> bool:
        return bool(self.paused_until and self.paused_until > clock.now())

    @property
    def down(self) -> bool:
        return any(moment and moment > clock.now() - NOT_PROBED_FOR for moment in (self.probe_at, self.login_retry_at))

    @property
    def status(self) -> str:
        return "disabled" if not self.enabled else "paused" if self.paused else "open"

    @property
    def cause(self) -> str:
        """Why it is disabled, paused or down, or else empty."""
        if not self.enabled:
            return self.disabled_reason or "disabled by the site"
        return self.pause_reason if self.paused else self.last_failure if self.down else ""

    def enable(self) -> bool:
        self.enabled = True
        return bool(self._own_row().enable())

    def disable(self) -> bool:
        self.enabled = False
        return bool(self._own_row().disable())

    def _own_row(self) -> Any:
        return type(self)._default_manager.filter(pk=self.pk)


def as_cause(cause: object) -> str:
    return storable.as_text(str(cause), length=CAUSE_LENGTH)
