"""The lanes and queues that pulls wait in.

A provider's pulls wait in a queue of its name, and each account's in a queue named `provider#account`. The queue
`provider#` holds the accounts' turns, which `turns.py` explains.
"""

LANE = "pulls"
ACCOUNT_LANE = "accounts"  # For accounts' pulls. A release that knows no accounts claims nothing from it.
RESPONSE_LANE = "responses"  # For pulls that have been answered, and whose responses are stored.
REPLAY_LANE = "replays"  # Its jobs are no pulls: each names an ended one. Each feed has a queue.
LANES = (LANE, ACCOUNT_LANE, RESPONSE_LANE)
SEPARATOR, AFTER_SEPARATOR = "#", "$"  # The second is the next character, and so ends a range of names.


def queue_of(provider: str, account: str | None) -> str:
    return provider if account is None else f"{provider}{SEPARATOR}{account}"


def turn_queue_of(provider: str) -> str:
    return provider + SEPARATOR


def provider_in(queue: str) -> str:
    return queue.partition(SEPARATOR)[0]


def account_in(queue: str) -> str | None:
    return queue.partition(SEPARATOR)[2] or None


def lane_of(queue: str) -> str:
    """Return the lane in which a queue's pulls wait to be sent."""
    return ACCOUNT_LANE if SEPARATOR in queue else LANE
