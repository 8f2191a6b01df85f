"""The threads that all lines share. An idle connection needs none, and thousands of idle threads slow every lock."""

from collections.abc import Callable
from queue import Empty, SimpleQueue
from threading import Lock, Thread

_LINGER = 1.0

Task = Callable[[], None]

_lock = Lock()
_idle: dict[SimpleQueue[Task], None] = {}


def spawn(task: Task) -> None:
    """Run a task at once on another thread, or raise RuntimeError if none can be started.

    `ThreadPoolExecutor` would keep its idle threads for good, and hold up the process's exit for the busy ones.
    """
    with _lock:
        known = bool(_idle)
        inbox = _idle.popitem()[0] if known else SimpleQueue()  # The one that idled least, so that spare ones end.
    inbox.put(task)
    if not known:
        Thread(target=_serve, args=(inbox,), name="pulling-transport", daemon=True).start()


def _serve(inbox: SimpleQueue[Task]) -> None:
    while task := _next(inbox):
        task()
        del task  # It would keep a response in memory while this thread idles.
        with _lock:
            _idle[inbox] = None


def _next(inbox: SimpleQueue[Task]) -> Task | None:
    try:
        return inbox.get(timeout=_LINGER)
    except Empty:
        with _lock:
            if inbox in _idle:
                del _idle[inbox]
                return None
        return inbox.get()
