from datetime import datetime

from django.db import models

from pulling.provider import Provider, providers
from pulling.queueing import LANE
from scheduled_actions.engine import clock, waking
from scheduled_actions.engine.schema import ExactCharField, PrimaryQuerySet, Row
from scheduled_actions.engine.storable import PATH_LENGTH


class ProviderStateQuerySet(PrimaryQuerySet["ProviderState"]):
    def named(self, name: str) -> "ProviderState":
        """Return a provider's or an origin's row, making it if need be. A renamed provider keeps its state."""
        if state := self.filter(name=name).first():
            return state
        former = self.filter(name__in=providers.names(name)).values("enabled", "paused_until", "next_slot", "buckets")
        return self.get_or_create(name=name, defaults=former.first())[0]

    def provide(self, names: set[str]) -> None:
        """Make the rows that `named` would, at once."""
        missing = names - set(self.filter(name__in=names).values_list("name", flat=True))
        renamed = {name for name in missing if len(providers.names(name)) > 1}
        for name in renamed:
            self.named(name)
        self.bulk_create([ProviderState(name=name) for name in sorted(missing - renamed)], ignore_conflicts=True)

    def enable(self) -> int:
        waking.wake(LANE)
        return self.filter(enabled=False).update(enabled=True)

    def disable(self) -> int:
        return self.filter(enabled=True).update(enabled=False)

    def pause(self, until: datetime, reason: str) -> int:
        """Send nothing until then, unless a longer pause is on already."""
        return self.exclude(paused_until__gte=until).update(paused_until=until, pause_reason=reason)

    def resume(self) -> int:
        """End a pause early."""
        waking.wake(LANE)
        return self.paused().update(paused_until=None)

    def paused(self) -> "ProviderStateQuerySet":
        return self.filter(paused_until__gt=clock.now())


class ProviderState(Row):
    """What all workers share about a provider, or about an origin that feeds with no provider pull from.

    Every claim under a limit holds this row's lock.
    """

    name = ExactCharField(max_length=PATH_LENGTH, unique=True)
    enabled = models.BooleanField(default=True)
    paused_until = models.DateTimeField(null=True)
    pause_reason = models.TextField(default="")
    next_slot = models.FloatField(default=0)
    buckets = models.JSONField(default=dict)

    objects = ProviderStateQuerySet.as_manager()  # type: ignore[misc]

    class Meta(Row.Meta):
        verbose_name = "provider"
        default_permissions = ("view",)
        permissions = [("toggle_providerstate", "Can enable, disable and resume provider")]

    def __str__(self) -> str:
        return self.name

    @property
    def provider(self) -> type[Provider] | None:
        return providers.find(self.name)

    @property
    def paused(self) -> bool:
        return bool(self.paused_until and self.paused_until > clock.now())

    def enable(self) -> bool:
        self.enabled = True
        return bool(ProviderState.objects.filter(pk=self.pk).enable())

    def disable(self) -> bool:
        self.enabled = False
        return bool(ProviderState.objects.filter(pk=self.pk).disable())
