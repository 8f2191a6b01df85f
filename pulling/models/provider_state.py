from typing import Any

from django.db import models

from pulling.models.sending_state import SendingState, SendingStateQuerySet
from pulling.provider import Provider, providers
from pulling.queues import LANE
from scheduled_actions.engine import ExactCharField, db, storable, waking

KEPT_WHEN_RENAMED = (
    *("enabled", "disabled_reason", "revoked_at", "paused_until"),
    *("next_slot", "buckets", "allowances", "has_costs"),
)


@db.built_once("name")
def _existing(names: set[str]) -> Any:
    return ProviderState.objects.filter(name__in=names)


class ProviderStateQuerySet(SendingStateQuerySet["ProviderState"]):
    def named(self, name: str) -> "ProviderState":
        """Return a provider's or an origin's row, making it if need be. A renamed provider keeps its state."""
        if state := self.filter(name=name).first():
            return state
        former = self.filter(name__in=providers.names(name)).values(*KEPT_WHEN_RENAMED)
        return self.get_or_create(name=name, defaults=former.first())[0]

    def provide(self, names: set[str]) -> None:
        """Make the rows that `named` would, at once."""
        missing = names - {row.name for row in _existing(names)}
        renamed = {name for name in missing if len(providers.names(name)) > 1}
        for name in renamed:
            self.named(name)
        self.bulk_create([ProviderState(name=name) for name in sorted(missing - renamed)], ignore_conflicts=True)

    def _wake(self) -> None:
        waking.wake(LANE)


class ProviderState(SendingState):
    """The state of a provider, or of an origin that feeds with no provider pull from.

    Its limits, pause and outage hold for its accounts too. Its credentials and allowances are for pulls with none.
    """

    name = ExactCharField(max_length=storable.PATH_LENGTH, unique=True)
    has_costs = models.BooleanField(db_default=False, help_text="Whether any of its pulls has had a cost above 1.")

    objects = ProviderStateQuerySet.as_manager()  # type: ignore[misc]

    class Meta(SendingState.Meta):
        verbose_name = "provider"
        default_permissions = ("view",)
        permissions = [("toggle_providerstate", "Can enable, disable and resume provider")]

    def __str__(self) -> str:
        return self.name

    @property
    def provider(self) -> type[Provider] | None:
        return providers.find(self.name)
