from typing import Any

from django.core.checks import CheckMessage

from pulling.feed import Feed, feeds
from pulling.provider import Provider, providers
from scheduled_actions.code_checks import misspellings

PROVIDER_SLIPS = {"rate_limit": "rate", "limit": "rate", "headers": "credentials", "timeout": "the feed's timeout"}
FEED_SLIPS = {
    "retries": "retry",
    "on_success": "on_response",
    "on_failure": "on_error",
    "rate": "the provider's rate",
    "rate_limit": "the provider's rate",
    "max_in_flight": "the provider's max_in_flight",
}


def check_code(**_: Any) -> list[CheckMessage]:
    return [
        *misspellings(providers.choices.values(), Provider, PROVIDER_SLIPS),
        *misspellings(feeds.choices.values(), Feed, FEED_SLIPS),
    ]
