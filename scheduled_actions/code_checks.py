"""System checks of a site's actions, listeners and declarations: mistakes that would otherwise show only at night."""

from collections.abc import Iterable, Iterator, Mapping
from difflib import get_close_matches
from typing import Any

from django.core.checks import CheckMessage, Error, Warning
from django.core.management import get_commands
from django.utils import timezone

from scheduled_actions import shell_checks
from scheduled_actions.declarations import commands, declared
from scheduled_actions.definitions import ExecutionListener, listeners
from scheduled_actions.triggers import CronTrigger


def check_code(**_: Any) -> list[CheckMessage]:
    return [
        *_declarations(),
        *shell_checks.mistakes(),
        *misspellings(listeners.choices.values(), ExecutionListener, {"on_success": "on_complete"}),
    ]


def _declarations() -> Iterator[Error]:
    for name in sorted(commands - get_commands().keys()):
        near = get_close_matches(name, get_commands(), n=1)
        hint = f'command("{near[0]}", ...)' if near else 'For any other program, use shell("...").'
        yield Error(f'command("{name}") names no management command.', hint=hint, id="scheduled_actions.E008")
    for values, trigger in declared.values():
        # One that has merely come to its end is no mistake.
        if (
            isinstance(trigger, CronTrigger)
            and not trigger.end_at
            and not trigger.next_after(timezone.now().replace(year=2000))
        ):
            yield Error(f"The trigger of {values['name']} would never fire: {trigger!r}.", id="scheduled_actions.E009")


def misspellings(classes: Iterable[type], base: type, meant: Mapping[str, str]) -> Iterator[Warning]:
    """Find attributes that look like the base's options or hooks, and would be ignored. `meant` adds known slips."""
    known = [name for name in vars(base) if not name.startswith("_")]
    for cls in classes:
        for name in sorted(vars(cls).keys() - {*known}):
            near = [meant[name]] if name in meant else get_close_matches(name, known, n=1, cutoff=0.88)
            if near and not name.startswith("_"):
                message = f"{cls.__name__}.{name} means nothing to Paceline."
                yield Warning(message, hint=f"Did you mean {near[0]}?", obj=cls, id="scheduled_actions.W001")
