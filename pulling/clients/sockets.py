import select

# Only Linux tells of a half-closed socket apart; elsewhere it counts as a hang-up.
_HUNG_UP = getattr(select, "POLLRDHUP", 0) | select.POLLHUP


def is_open(fileno: int) -> bool:
    """Say whether the server has kept a connection. Unread bytes prove nothing: TLS sends session tickets."""
    return not _shows(fileno, _HUNG_UP)


def is_quiet(fileno: int) -> bool:
    """Say whether a connection is open, and has received nothing since its last response."""
    return not _shows(fileno, select.POLLIN)


def _shows(fileno: int, events: int) -> bool:
    poller = select.poll()
    poller.register(fileno, events)
    return bool(poller.poll(0))
