"""What a visitor can do to the provider and the cluster."""

from dataclasses import dataclass

from testproject.customers.connecting import connect
from testproject.demo.cluster import Cluster
from testproject.demo.provider import THROTTLED_GAP, StandIn
from testproject.demo.shops import NAMES

REVOKED_SHOP = "bramble"


@dataclass(frozen=True)
class Switch:
    name: str
    title: str
    effect: str
    turn_on: str
    turn_off: str


SWITCHES = [
    Switch(
        "outage",
        "Outage",
        "The provider answers 503. Pulls wait, and test it now and then. Scores and orders catch up when it is back.",
        "Take it down",
        "Bring it back",
    ),
    Switch(
        "throttle",
        "Throttle",
        f"Each caller gets one request in {THROTTLED_GAP} seconds, and 429 for the rest. Each waits as it is told.",
        "Throttle",
        "Lift the limit",
    ),
    Switch(
        "revoked",
        "Revoked token",
        f"{NAMES[REVOKED_SHOP]} withdraws its consent. Its sync waits for a new token, and the others go on.",
        "Revoke",
        "Reconnect",
    ),
    Switch(
        "format",
        "Changed format",
        "The list of orders is renamed. Runs fail with the cause, and no order is lost: the next good run catches up.",
        "Change it",
        "Change it back",
    ),
    Switch(
        "stopped",
        "Stopped cluster",
        "qcluster stops, as for a deploy. Work waits in the database until it starts again.",
        "Stop it",
        "Start it",
    ),
]


@dataclass
class Controls:
    provider: StandIn
    cluster: Cluster

    def connect(self, shop: str) -> None:
        connect(shop, NAMES[shop], self.provider.shops.grant(shop))

    def is_on(self, name: str) -> bool:
        if name == "stopped":
            return self.cluster.state != "running"
        if name == "revoked":
            return REVOKED_SHOP not in self.provider.shops.refresh_tokens
        return name in self.provider.faults

    def turn_on(self, name: str) -> None:
        if name == "stopped":
            self.cluster.stop()
        elif name == "revoked":
            self.provider.shops.revoke(REVOKED_SHOP)
        else:
            self.provider.faults.add(name)

    def turn_off(self, name: str) -> None:
        if name == "stopped":
            self.cluster.start()
        elif name == "revoked":
            self.connect(REVOKED_SHOP)
        else:
            self.provider.faults.discard(name)
