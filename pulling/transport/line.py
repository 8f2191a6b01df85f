from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from pulling.transport.backlog import interrupt
from pulling.transport.crew import Crew
from pulling.transport.fetch import Fetch
from pulling.transport.loop import Loop
from pulling.transport.options import ConnectionOptions
from pulling.transport.slots import Slot

if TYPE_CHECKING:
    from pulling.clients import Client


class Line:
    """One provider's way to the network in one process. Every method is thread-safe, and none waits for the network.

    Each fetch comes back once: through `done`, or from `withdraw`. `done` and `wake` are called from the line's own
    threads, several at a time, and should return at once. Idle connections end after `keep_alive`.

    If `limited`, each request written, redirects included, uses up one slot. `wake` says that `slots_wanted` rose.
    """

    def __init__(
        self,
        client_class: type[Client],
        options: ConnectionOptions,
        *,
        limited: bool,
        done: Callable[[list[Fetch]], None],
        wake: Callable[[], None],
    ) -> None:
        runner_class = Loop if client_class.concurrent and not limited else Crew
        self._runner = runner_class(client_class, options, limited, done, wake)
        self._backlog = self._runner.backlog

    def submit(self, fetches: list[Fetch]) -> None:
        """Queue fetches, which start in this order."""
        self._backlog.add(fetches)
        self._runner.nudge()

    def grant(self, slots: list[Slot]) -> None:
        """Add slots, each `(not_before, not_after)` by `time.monotonic()`, for whichever requests can use them."""
        self._backlog.grant(slots)
        self._runner.nudge()

    def take_missed(self) -> list[Slot]:
        """Return, once, the slots that have passed or been dropped with nothing written in them."""
        return self._backlog.take_missed()

    @property
    def slots_wanted(self) -> int:
        """How many more slots the waiting requests need."""
        return self._backlog.slots_wanted()

    @property
    def notice(self) -> float:
        """Seconds that requests have lately needed to connect. Slots granted less far ahead may be missed."""
        return self._backlog.notice()

    def withdraw(self) -> list[Fetch]:
        """Take back the fetches that are not yet written, and drop the unused slots.

        A fetch in the middle of its redirects comes back too if it is `repeatable`, and would start again from its
        first URL. Any other has been acted on, so it stays, and goes on wanting a slot.
        """
        fetches = [hop.fetch for hop in self._backlog.withdraw()]
        for fetch in fetches:
            fetch.redirected = False
        self._runner.nudge()
        return fetches

    def close(self) -> None:
        """Write nothing more. Requests in flight end as usual; the rest go to `done` at once, as `Interrupted`."""
        hops = self._backlog.withdraw(closing=True)
        for hop in hops:
            interrupt(hop)
        self._runner.report([hop.fetch for hop in hops])
        self._runner.nudge()
