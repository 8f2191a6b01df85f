"""Work that other work can wait for."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol, runtime_checkable


class Ending(NamedTuple):
    succeeded: bool
    status: str
    result: Any
    error: str
    # For a result that is not JSON, and may be large: it stays in its row, and this builds it for user code.
    present: Callable[[], Any] | None = None


@runtime_checkable
class Awaitable(Protocol):
    """A stored row with one job from its start to its end. Pass `job_ref` to `queue.watch` to hear of that end."""

    @property
    def job_ref(self) -> str: ...

    def ending(self) -> Ending | None:
        """Say how it ended, as of when the row was read, or return None if it has not."""

    def cancel(self) -> bool: ...
