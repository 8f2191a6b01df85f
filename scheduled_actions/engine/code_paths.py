"""Stored rows name their code by dotted path. This finds the one from the other."""

import inspect
import pkgutil
from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

from scheduled_actions.engine.errors import CodeMissing
from scheduled_actions.engine.storable import PATH_LENGTH, check_name

T = TypeVar("T")
AND = "|"  # Joins the paths of a job that needs several pieces of code.


def path_of(code: Any) -> str:
    return f"{code.__module__}.{code.__qualname__}"


def function_path(function: Any, field: str) -> str:
    """Return the path that a worker can import this function by, or raise `ValueError`."""
    try:
        if load_function(path := path_of(function)) == function:
            return check_name(path, field, length=PATH_LENGTH)
    except (AttributeError, CodeMissing):
        pass
    raise ValueError(
        f"{field} must be a module-level function, which a worker can import by name; "
        f"a lambda, a nested function or a partial is not (got {function!r:.100})."
    )


def check_arguments(function: Callable[..., Any], field: str, /, *arguments: Any, **keywords: Any) -> None:
    """Refuse now a call that could only fail later, in a worker."""
    try:
        inspect.signature(function).bind(*arguments, **keywords)
    except TypeError as error:
        raise ValueError(f"{field}: {path_of(function)} cannot be called so: {error}.") from None
    except ValueError:
        pass  # A built-in with no signature.


def needing(*paths: str | None) -> str:
    """Return the `code` of a job that needs all of these."""
    return AND.join(dict.fromkeys(filter(None, paths)))


def name_in(code: str) -> str:
    """Return what people know a job by: the first path in its `code`, without a prefix such as `task:`."""
    return code.partition(AND)[0].split(":", 1)[-1]


def load_function(path: str) -> Callable[..., Any]:
    try:
        function: Callable[..., Any] = pkgutil.resolve_name(path)
    except Exception as error:  # A module may raise anything as it is imported.
        raise CodeMissing(f"{path} cannot be imported: {error}") from error
    return function


class ClassIndex(Generic[T]):
    """The classes of one kind that have been defined, under their paths and aliases. It imports nothing."""

    def __init__(self, kind: str) -> None:
        self.kind = kind
        self.defined: dict[str, T] = {}
        self.choices: dict[str, T] = {}  # What start-up found, and so what every worker has: all that may be chosen.
        self.closed = False
        self._aliases: dict[str, str] = {}

    def add(self, path: str, code: T, aliases: Iterable[str] = ()) -> None:
        # Later, as in a test or a shell, defining something again is meant.
        if path in self.defined and not self.closed:
            raise ValueError(
                f"{path} names more than one {self.kind}, and stored rows could not tell them apart. "
                "Give each a name of its own, or use one with parameters."
            )
        name = check_name(path, self.kind, length=PATH_LENGTH)
        self.add_aliases(path, aliases)
        self.defined[name] = code

    def add_aliases(self, path: str, aliases: Iterable[str]) -> None:
        if isinstance(aliases, str):
            raise ValueError(f"aliases of {path} must be a list of dotted paths.")
        self._aliases.update(dict.fromkeys(aliases, path))

    def close_choices(self) -> None:
        self.choices, self.closed = dict(sorted(self.defined.items())), True

    def find(self, path: str) -> T | None:
        return self.defined.get(path) or self.defined.get(self._aliases.get(path, ""))

    def get(self, path: str) -> T:
        if (code := self.find(path)) is None:
            raise CodeMissing(f"No {self.kind} is named {path}.")
        return code

    def present_name(self, path: str) -> str:
        return path if path in self.defined else self._aliases.get(path, path)

    def names(self, path: str) -> list[str]:
        """Return every name that rows of this code may be stored under."""
        return [path, *(alias for alias, target in self._aliases.items() if target == path)]
