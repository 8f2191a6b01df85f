"""What a pull worker runs on. A cluster has threads and the network; `drain` replaces both."""

import threading
from collections.abc import Callable
from typing import Protocol

from pulling.provider import Provider
from pulling.running.attempt import Result
from pulling.running.channel import TransportLike
from pulling.running.costs import FeedCosts
from pulling.running.handler_pool import HandlerPool
from pulling.transport import Fetch, Transport, most_requests
from scheduled_actions.engine import Shift, db


class HandlerPoolLike(Protocol):
    """What a worker needs of `HandlerPool`, which says what each member does."""

    timed_priority: float

    @property
    def backlog(self) -> int: ...
    def longest_wait(self, priority: int) -> float: ...
    def add(self, fetches: list[Fetch]) -> None: ...
    def check_threads(self) -> None: ...
    def withdraw(self, wanted: Callable[[Fetch], bool], *, older_than: float) -> list[Fetch]: ...
    def count_stuck(self, can_be_withdrawn: Callable[[Fetch], bool]) -> int: ...
    def close(self) -> None: ...


class Runtime:
    # Whether time passes, and other threads get on with the work, while the worker waits.
    concurrent = True

    def most_pulls(self) -> int:
        """Return how many pulls the worker may have claimed, over all providers."""
        return most_requests()

    def transport(
        self, provider: type[Provider], *, limited: bool, done: Callable[[list[Fetch]], None], wake: Callable[[], None]
    ) -> TransportLike:
        return Transport(provider.client_class(), provider.connection_options(), limited=limited, done=done, wake=wake)

    def handler_pool(self, shift: Shift, costs: FeedCosts, on_result: Callable[[Result], None]) -> HandlerPoolLike:
        return HandlerPool(shift, costs, on_result)

    def in_background(self, work: Callable[[], None]) -> None:
        """Run user code that may be slow, on a thread of its own. Raise `RuntimeError` if none can be started."""

        def run() -> None:
            try:
                work()
            finally:
                db.discard_connection()

        threading.Thread(target=run, name="paceline-credentials", daemon=True).start()
