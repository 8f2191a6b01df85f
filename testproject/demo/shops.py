"""The stand-in provider's shops: their tokens, and orders that keep coming."""

import random
import secrets
from datetime import UTC, datetime, timedelta
from typing import Any

NAMES = {"acorn": "Acorn Books", "bramble": "Bramble Tea", "copper": "Copper Cycles", "dune": "Dune Surf"}
FIRST_ORDERS = 120
PAGE_SIZE = 50
ORDER_EVERY = timedelta(seconds=2)
SHIPPED_AFTER = timedelta(seconds=15)
DELETED_ONE_IN = 20  # These vanish instead of being shipped, which only a full run can notice.
TOKEN_SECONDS = 600


class Platform:
    def __init__(self) -> None:
        self.opened = self.now() - FIRST_ORDERS * ORDER_EVERY
        self.refresh_tokens: dict[str, str] = {}
        self.access_tokens: dict[str, str] = {}

    def now(self) -> datetime:
        return datetime.now(UTC)

    def grant(self, shop: str) -> str:
        """Return a new refresh token, as when a shop's owner gives consent."""
        self.refresh_tokens[shop] = secrets.token_urlsafe()
        return self.refresh_tokens[shop]

    def revoke(self, shop: str) -> None:
        self.refresh_tokens.pop(shop, None)
        self.access_tokens.pop(shop, None)

    def refresh(self, refresh_token: str) -> dict[str, Any] | None:
        if not (shop := owner(refresh_token, self.refresh_tokens)):
            return None
        self.access_tokens[shop] = secrets.token_urlsafe()
        return {"access_token": self.access_tokens[shop], "expires_in": TOKEN_SECONDS}

    def shop_of(self, authorization: str) -> str | None:
        return owner(authorization.removeprefix("Bearer "), self.access_tokens)

    def newest(self) -> int:
        return (self.now() - self.opened) // ORDER_EVERY

    def page(self, shop: str, since: datetime, after: int) -> dict[str, Any]:
        now = self.now()
        size = max(PAGE_SIZE, self.newest() // 3)  # A full run stays a few pages long, however long the demo runs.
        orders: list[dict[str, Any]] = []
        for number in range(after + 1, self.newest() + 1):
            placed = self.opened + number * ORDER_EVERY
            is_shipped = placed + SHIPPED_AFTER <= now
            updated = placed + SHIPPED_AFTER if is_shipped else placed
            if updated < since or (is_shipped and number % DELETED_ONE_IN == 7):
                continue
            if len(orders) == size:
                return {"results": orders, "next": orders[-1]["id"]}
            price = {"total": f"{random.Random(f'{shop}{number}').uniform(5, 200):.2f}", "currency": "EUR"}
            status = "shipped" if is_shipped else "placed"
            orders.append({"id": number, "status": status, "price": price, "updated_at": updated.isoformat()})
        return {"results": orders, "next": None}


def owner(token: str, tokens: dict[str, str]) -> str | None:
    return next((shop for shop, each in list(tokens.items()) if each == token), None)
