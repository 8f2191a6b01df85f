"""The object through which a worker sends one provider's requests."""

from collections.abc import Callable

from pulling.transport import memory
from pulling.transport.client import Client, ConcurrentClient
from pulling.transport.fetch import Fetch
from pulling.transport.multiplexed import MultiplexedSender
from pulling.transport.options import ConnectionOptions
from pulling.transport.slots import Slot
from pulling.transport.threaded import ThreadedSender


class Transport:
    """One provider's way to the network in one process. Every method is thread-safe, and none waits for the network.

    Each fetch comes back once: through `done`, or from `withdraw`. `done` and `wake` are called from any thread,
    several at a time, and should return at once. A fetch that has a response must be released: until then its bodies
    count against the process's memory budget. Idle connections end after `keep_alive`, and hold no thread.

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
        multiplexed = issubclass(client_class, ConcurrentClient) and (client_class.can_resume or not limited)
        sender_class = MultiplexedSender if multiplexed and client_class.concurrent else ThreadedSender
        self._sender = sender_class(client_class, options, limited, done, wake)
        self._queue = self._sender.queue

    def submit(self, fetches: list[Fetch]) -> None:
        """Queue fetches, which start in order of priority, and then of arrival."""
        for fetch in fetches:
            if fetch.body and len(fetch.body) > memory.UNCOUNTED:
                fetch.counted = True
                memory.request_bodies.hold(fetch, len(fetch.body))
        self._queue.add(fetches)
        self._sender.notify()

    def grant(self, slots: list[Slot]) -> None:
        """Add slots, each `(not_before, not_after)` by `time.monotonic()`, for whichever requests can use them."""
        self._queue.grant(slots)
        self._sender.notify()

    def take_missed(self) -> list[Slot]:
        """Return, once, the slots that have passed or been dropped with nothing written in them."""
        return self._queue.take_missed()

    @property
    def slots_wanted(self) -> int:
        """How many more slots the waiting requests need."""
        return self._queue.slots_wanted()

    @property
    def connect_time(self) -> float:
        """Seconds that requests have lately needed to connect. Slots granted less far ahead may be missed."""
        return self._queue.connect_time()

    def withdraw(self) -> list[Fetch]:
        """Take back the fetches that are not yet written, and drop the unused slots.

        A fetch in the middle of its redirects comes back too if it is `repeatable`, and would start again from its
        first URL. Any other has been acted on, so it stays, and goes on wanting a slot.
        """
        fetches = [hop.fetch for hop in self._queue.withdraw()]
        for fetch in fetches:
            fetch.redirected = False
            fetch.release()
        self._sender.notify()
        return fetches

    def close(self) -> None:
        """Write nothing more. Requests in flight end as usual; the rest go to `done` at once, as `Interrupted`."""
        self._sender.close()
