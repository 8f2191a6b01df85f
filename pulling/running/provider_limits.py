"""A provider's limits as its code declares them, and what a worker remembers of it from one claim to the next."""

from functools import cached_property, lru_cache

from pulling.feed import feeds_of
from pulling.provider import Provider, providers
from scheduled_actions.conf import conf
from scheduled_actions.engine import limits
from scheduled_actions.engine.limits import Limiter


class ProviderLimits:
    """Of one provider, or of one origin that feeds with no provider pull from."""

    def __init__(self, name: str, *, paced: bool = True) -> None:
        """Unless `paced`, limits under a minute are left out, a send takes no time, and no other worker exists."""
        self.name, self.paced = name, paced
        self.provider: type[Provider] = providers.defined.get(name, Provider)
        rate = limits.parse(self.provider.rate)
        self.limiter = Limiter(rate, conf().RATE_MARGIN, instant=not paced)
        self.counted_limiter = _counted(rate, conf().RATE_MARGIN, paced)  # For when its pulls have costs.
        self.former_names = providers.names(name)[1:] if name in providers.defined else []
        # Pulls that are queued under a provider's former name are claimed only to be moved to its present one.
        self.is_former_name = name not in providers.defined and providers.find(name) is not None

        self.unused_slots: list[float] = []  # The starts of booked slots that passed unused, yet to be refunded.
        self.has_row = False
        self.has_own_pulls = True  # Whether it is thought to have ready pulls with no account.
        self.has_turns = False  # Whether its accounts are thought to have turns that are ready.
        self.turns_to_read = 0  # It grows while most turns are of accounts that may not send.
        # The pulls with no account take turns with the accounts: at this priority, and after the turn of this id.
        self.own_priority: int | None = None
        self.own_turn_after = 0

    @property
    def counts_pulls(self) -> bool:
        return self.limiter.limited or self.provider.max_in_flight is not None

    @cached_property
    def feeds(self) -> frozenset[str]:
        return frozenset(feeds_of(self.provider))

    def account_limiter(self, own_rate: list[str] | None) -> Limiter:
        return _counted(limits.parse(own_rate or self.provider.account_rate), conf().RATE_MARGIN, self.paced)


@lru_cache(maxsize=1024)
def _counted(rate: tuple[limits.Limit, ...], margin: float, paced: bool) -> Limiter:
    return Limiter(rate, margin, instant=not paced, counted=True)
