"""Actions and schedules declared in code. A starting cluster stores them."""

import copy
import shlex
from collections.abc import Callable, Sequence
from functools import partial
from os import PathLike
from typing import Any, NamedTuple, TypeVar, Unpack, overload

from logging_json.masking import mask
from scheduled_actions import subprocesses
from scheduled_actions.command_lines import mask_passwords
from scheduled_actions.definitions import Action, actions
from scheduled_actions.engine import Retry, code_paths, registry, storable
from scheduled_actions.options import DEFAULT, Options, clean
from scheduled_actions.triggers import BaseTrigger

F = TypeVar("F", bound=Callable[..., Any])


class Declaration(NamedTuple):
    values: dict[str, Any]
    trigger: BaseTrigger | None


declared: dict[int, Declaration] = {}
commands: set[str] = set()  # For a system check.
shell_lines: dict[str, str] = {}  # For a system check, by the path of their action.
former_names: dict[int, str] = {}  # An instance's name, by the identity that it has with its password showing.


def identity(group: str, name: str) -> int:
    """Return the short form in which clusters tell each other what they declare."""
    return storable.digest(f"{group}\0{name}".encode()) >> 12  # Within JSON's exact integers.


@overload
def action(function: F, /) -> F: ...
@overload
def action(*, aliases: Sequence[str] = (), **options: Unpack[Options]) -> Callable[[F], F]: ...
def action(function: Any = None, /, *, aliases: Sequence[str] = (), **options: Unpack[Options]) -> Any:
    """Make a function of the context an action. With any of `register`'s options, declare an instance of it too."""

    def decorate(target: Any) -> Any:
        if isinstance(target, type) and issubclass(target, Action):
            action_class = target
            if aliases and target.dotted_path in actions.defined:
                actions.add_aliases(target.dotted_path, aliases)
        elif callable(target) and not isinstance(target, type):
            code_paths.check_arguments(target, "@action", "context")
            action_class = target.action_class = _action_class(
                target.__name__, code_paths.path_of(target), target, aliases
            )
        else:
            raise ValueError("@action goes on a function or an Action subclass, and takes its options by keyword.")
        if options:
            _declare(action_class, {"name": target.__name__, **options})
        return target

    return decorate if function is None else decorate(function)


def command(
    management_command: str, /, *arguments: str | float | PathLike[str], **options: Unpack[Options]
) -> type[Action]:
    """Declare an instance that runs a management command in a child process, keeping its output and exit code."""
    if strays := [each for each in arguments if not isinstance(each, str | int | float | PathLike)]:
        raise ValueError(f"A command's arguments must be text or numbers, and its options keywords; got {strays[0]!r}.")
    words = [*shlex.split(management_command), *map(str, arguments)]
    if not words:
        raise ValueError("command needs the name of a management command.")
    commands.add(words[0])
    return _declare_process("command", shlex.join(words), partial(subprocesses.run_command, words), options)


def shell(line: str, /, **options: Unpack[Options]) -> type[Action]:
    """Declare an instance that runs a line with /bin/sh, as cron does, keeping its output and exit code."""
    storable.check_name(line, "line", length=100_000)
    action_class = _declare_process("shell", line.strip(), partial(subprocesses.run_shell, line), options)
    shell_lines[action_class.dotted_path] = line
    return action_class


def process_path(kind: str, group: str, name: str) -> str:
    """Return what stands for the dotted path of a declared command or shell line."""
    return f"{kind}:{group}/{name}".replace(code_paths.AND, "!")[: storable.PATH_LENGTH]


def _declare_process(kind: str, line: str, run: Callable[..., Any], options: Options) -> type[Action]:
    shown, group, aliases = mask(mask_passwords(line)), options.get("group") or DEFAULT, []
    if "name" not in options:
        options["name"] = shown[: storable.NAME_LENGTH]
        if (former := mask(line)[: storable.NAME_LENGTH]) != options["name"]:
            former_names[identity(group.strip(), former.strip())] = options["name"].strip()
            aliases = [process_path(kind, group, former)]
    _refuse_a_duplicate(group, options["name"])
    action_class = _action_class(kind, process_path(kind, group, options["name"]), run, aliases)
    action_class.__doc__ = shown
    _declare(action_class, options)
    return action_class


def _refuse_a_duplicate(group: str, name: str, path: str | None = None) -> None:
    # After start-up, as in a test, declaring the same thing again is meant.
    if (first := declared.get(identity(group, name))) and not (actions.closed and first.values["action"] == path):
        raise ValueError(f"name {name!r} is declared twice in group {group!r}; give each a name= of its own.")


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
    _refuse_a_duplicate(values["group"], values["name"], values["action"])
    key = identity(values["group"], values["name"])
    declared[key] = Declaration(values, options.get("trigger"))
    registry.declared_schedules.append(key)
