"""Actions and schedules declared in code. A starting cluster stores them."""

import copy
import shlex
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar, Unpack, overload

from scheduled_actions import subprocesses
from scheduled_actions.definitions import Action
from scheduled_actions.engine import membership
from scheduled_actions.engine.code import AND, path_of
from scheduled_actions.engine.retry import Retry
from scheduled_actions.engine.storable import digest
from scheduled_actions.options import DEFAULT, Options, clean
from scheduled_actions.triggers import BaseTrigger

F = TypeVar("F", bound=Callable[..., Any])


class Declaration(NamedTuple):
    values: dict[str, Any]
    trigger: BaseTrigger | None


declared: dict[int, Declaration] = {}


def identity(group: str, name: str) -> int:
    """Return the short form in which clusters tell each other what they declare."""
    return digest(f"{group}\0{name}".encode()) >> 12  # Within JSON's exact integers.


@overload
def action(function: F, /) -> F: ...
@overload
def action(*, aliases: Sequence[str] = (), **options: Unpack[Options]) -> Callable[[F], F]: ...
def action(function: Any = None, /, *, aliases: Sequence[str] = (), **options: Unpack[Options]) -> Any:
    """Make a function of the context an action. With any of `register`'s options, declare an instance of it too."""

    def decorate(target: Any) -> Any:
        if isinstance(target, type) and issubclass(target, Action):
            action_class = target
        elif callable(target) and not isinstance(target, type):
            action_class = target.action_class = _action_class(target.__name__, path_of(target), target, aliases)
        else:
            raise ValueError("@action goes on a function or an Action subclass, and takes its options by keyword.")
        if options:
            _declare(action_class, {"name": target.__name__, **options})
        return target

    return decorate if function is None else decorate(function)


def command(management_command: str, /, *arguments: object, **options: Unpack[Options]) -> type[Action]:
    """Declare an instance that runs a management command in a child process, keeping its output and exit code."""
    words = [*shlex.split(management_command), *map(str, arguments)]
    if not words:
        raise ValueError("command needs the name of a management command.")
    options.setdefault("name", shlex.join(words))
    path = f"command:{options.get('group') or DEFAULT}/{options['name']}".replace(AND, " ")
    action_class = _action_class(words[0], path, lambda context: subprocesses.run_command(words, context), ())
    _declare(action_class, options)
    return action_class


def _action_class(name: str, path: str, function: Callable[..., Any], aliases: Sequence[str]) -> type[Action]:
    body = {"execute": staticmethod(function), "aliases": aliases, "__doc__": function.__doc__}
    return type(name, (Action,), body, path=path)


def _declare(action_class: type[Action], options: Options) -> None:
    retry = options.get("retry")
    if isinstance(retry, Retry) and retry.when:
        action_class.retry_when = retry.when
        options["retry"] = copy.copy(retry)
        vars(options["retry"])["when"] = None
    values = clean(action_class, options)
    if isinstance(retry, Retry) and retry.when:
        values["retry"]["declared_when"] = True
    key = identity(values["group"], values["name"])
    if key in declared and declared[key].values["action"] != values["action"]:
        raise ValueError(f"name {values['name']!r} is declared twice in group {values['group']!r}.")
    declared[key] = Declaration(values, options.get("trigger"))
    membership.declarations.append(key)
