"""Keeps a hop from private addresses by the names of hosts, where no client sees the address that is connected to."""

from collections.abc import Callable
from functools import partial

from pulling.errors import ConnectionFailed, PrivateAddress
from pulling.transport import addresses
from pulling.transport.client import Client
from pulling.transport.hop import Hop
from pulling.transport.threads import call_within


def is_needed(hop: Hop, client: Client) -> bool:
    return bool(hop.led_by) or (hop.public_only and not client.checks_address(hop))


def screen(hop: Hop, client: Client) -> None:
    """Look up names until the hop's deadline at most. Raise PrivateAddress if it may not be sent."""

    def look_up(origin: str) -> list[str]:
        return call_within(hop.time_left(), partial(addresses.addresses_of, origin))

    names_resolve = _judge_redirect(hop, look_up)
    if hop.public_only and not client.checks_address(hop):
        found = look_up(hop.origin)
        _refuse_private(found)
        # Some networks leave all outside names to their proxy. Elsewhere, a name that only it knows is an inside one.
        if not found and (names_resolve or hop.fetch.public_only):
            raise ConnectionFailed("the host name could not be resolved")


def screen_offline(hop: Hop) -> None:
    """As `screen`, but look nothing up: every name but localhost is taken for public."""
    look_up = partial(addresses.addresses_of, look_up=False)
    _judge_redirect(hop, look_up)
    if hop.public_only:
        _refuse_private(look_up(hop.origin))


def _judge_redirect(hop: Hop, look_up: Callable[[str], list[str]]) -> bool:
    """Restrict a hop unless the origin that led to it is private. Return False if that origin's name is unknown."""
    if not hop.led_by:
        return True
    found = look_up(hop.led_by)
    hop.public_only = not found or any(map(addresses.is_public, found))
    return bool(found)


def _refuse_private(found: list[str]) -> None:
    if not all(map(addresses.is_public, found)):
        raise PrivateAddress
