"""The thread pool that all transports share. Its threads end soon, since thousands of idle ones slow every lock."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from queue import Empty, SimpleQueue
from typing import TypeVar

from pulling.errors import OutOfResources
from pulling.transport import resources

_IDLE_SECONDS = 1.0

Task = Callable[[], None]
T = TypeVar("T")

_lock = threading.Lock()
_stack_size_lock = threading.Lock()
_inboxes: set[SimpleQueue[Task]] = set()  # One for each thread.
_idle: dict[SimpleQueue[Task], None] = {}


def spawn(task: Task) -> None:
    """Run a task at once on another thread, or raise OutOfResources.

    `ThreadPoolExecutor` would keep its idle threads for good, and hold up the process's exit for the busy ones.
    """
    with _lock:
        if _idle:
            _idle.popitem()[0].put(task)  # The thread that idled least, so that spare ones end.
            return
        if len(_inboxes) >= resources.most_threads():
            raise OutOfResources("the address space has no room for another thread")
        inbox: SimpleQueue[Task] = SimpleQueue()
        _inboxes.add(inbox)
    inbox.put(task)
    try:
        _start(threading.Thread(target=_serve, args=(inbox,), name="pulling-transport", daemon=True))
    except (RuntimeError, MemoryError):
        _inboxes.discard(inbox)
        raise OutOfResources("no more threads can be started") from None


def call_within(seconds: float, function: Callable[[], T], if_late: Callable[[T], None] | None = None) -> T:
    """Call a function on another thread, and raise TimeoutError if it takes longer. `if_late` then gets its result."""
    call: Future[T] = Future()

    def run() -> None:
        try:
            call.set_result(function())
        except Exception as error:
            call.set_exception(error)

    spawn(run)
    if wait([call], seconds).done:
        return call.result()
    if if_late:
        call.add_done_callback(lambda _: call.exception() or if_late(call.result()))
    raise TimeoutError


def _start(thread: threading.Thread) -> None:
    if not resources.address_space_is_limited():
        thread.start()
        return
    with _stack_size_lock:  # Python has only one setting, for the whole process.
        usual = threading.stack_size(resources.SMALL_STACK)
        try:
            thread.start()
        finally:
            threading.stack_size(usual)


def _serve(inbox: SimpleQueue[Task]) -> None:
    try:
        while task := _next(inbox):
            task()
            del task  # It would keep a response in memory while this thread idles.
            with _lock:
                _idle[inbox] = None
    finally:
        _inboxes.discard(inbox)


def _next(inbox: SimpleQueue[Task]) -> Task | None:
    try:
        return inbox.get(timeout=_IDLE_SECONDS)
    except Empty:
        with _lock:
            if inbox in _idle:
                del _idle[inbox]
                return None
        return inbox.get()
