"""Stands in for a bank's API: slow outside work, which belongs in an action or a poll and never in a step."""

from typing import Any

from testproject.payments.models import Export

READY_AT_LOOK = 3
BALANCE = "120.50"


def request_export(account: str, idempotency_key: str) -> int:
    """Start an export and return its number. The key makes a second try return the first one's."""
    return Export.objects.get_or_create(key=idempotency_key, account=account)[0].pk


def fetch_export(number: int) -> dict[str, Any]:
    export = Export.objects.get(pk=number)
    export.looks += 1
    export.save()
    return {"ready": True, "balance": BALANCE} if export.looks >= READY_AT_LOOK else {"ready": False}


def is_ready(export: dict[str, Any]) -> bool:
    return bool(export["ready"])
