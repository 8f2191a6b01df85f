"""What a site subclasses: actions and their listeners."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

from django.db.models import TextChoices

from scheduled_actions.engine import code_paths

if TYPE_CHECKING:
    from scheduled_actions.context import ExecutionContext


class Concurrency(TextChoices):
    """What becomes of a run that falls due while another of its instance, or of its task and key, is live.

    For an instance, REJECT skips it only if one of those has the same parameters. Otherwise it waits its turn.
    """

    REJECT = "reject", "Skip the new run"
    ALLOW = "allow", "Run both"
    REPLACE = "replace", "Cancel the old run"
    QUEUE = "queue", "Take turns"


class InstanceDisabled(ValueError):
    """`execute()` was called on a disabled instance."""


class ExecutionFailed(Exception):
    """Stands for an exception that an action raised in another process. Its text is that one's traceback."""


class Action:
    """Subclass this in an app's `actions.py`. A new object is made for each try."""

    aliases: ClassVar[Sequence[str]] = ()  # Dotted paths that this class once had.
    dotted_path: ClassVar[str]
    retry_when: ClassVar[Callable[[Any], bool] | None] = None  # A declared retry rule's lambda, which no row can hold.

    def __init_subclass__(cls, *, path: str | None = None, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls.dotted_path = path or code_paths.path_of(cls)
        if cls.execute is not Action.execute:
            actions.add(cls.dotted_path, cls, vars(cls).get("aliases", ()))

    def execute(self, context: "ExecutionContext") -> Any:
        """Do the work, and return a result to keep. It may be `async def`."""
        raise NotImplementedError


class ExecutionListener:
    """Hears of an instance's executions. One that raises is logged, and changes nothing.

    It may hear twice of the end of a try, if a worker dies while telling it.
    """

    aliases: ClassVar[Sequence[str]] = ()

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        listeners.add(code_paths.path_of(cls), cls, vars(cls).get("aliases", ()))

    def on_start(self, context: "ExecutionContext") -> Any:
        """Called before each try."""

    def on_complete(self, context: "ExecutionContext") -> Any:
        """Called once the result is saved."""

    def on_retry(self, context: "ExecutionContext", error: BaseException) -> Any:
        """Called when a try has ended badly and another is queued."""

    def on_error(self, context: "ExecutionContext", error: BaseException) -> Any:
        """Called when the last try has failed, timed out or been lost. The status is already saved."""

    def on_cancel(self, context: "ExecutionContext") -> Any:
        """Called once a running execution has been cancelled and has stopped."""


actions: code_paths.ClassIndex[type[Action]] = code_paths.ClassIndex("action")
listeners: code_paths.ClassIndex[type[ExecutionListener]] = code_paths.ClassIndex("listener")
