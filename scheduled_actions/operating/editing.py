"""Creates and edits instances from outside, where only the code that start-up found may be chosen."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any, NamedTuple, cast

from django.db import IntegrityError
from django.db.transaction import atomic

from logging_json.masking import MASK, mask_data
from scheduled_actions import options, triggers
from scheduled_actions.definitions import actions, listeners
from scheduled_actions.engine import Retry, clock, code_paths
from scheduled_actions.models import ActionInstance, Trigger
from scheduled_actions.operating.instances import retry_of, trigger_of
from scheduled_actions.operating.words import subject
from scheduled_actions.triggers import BaseTrigger, OnceTrigger

PLAIN = ("name", "group", "timeout", "concurrency", "owners", "watchers", "priority", "queue")
IDENTITY = ("name", "group", "action")  # What only the code can change of an instance that it sets up at each start.
TYPE_IT_AGAIN = f"a value that you changed or moved still holds {MASK}; type its secret again."
LONG_AGO = timedelta(minutes=1)
FIRINGS = 5  # Shown of a trigger that is being tried out.
RETRY_CODE = ("when", "declared_when")


class Refusal(ValueError):
    """A bad value. `field` is the instance's field, and `part` the option of its trigger or retry rule."""

    def __init__(self, field: str, message: str, part: str = "") -> None:
        super().__init__(message)
        self.field, self.part = field, part


class _StillMasked(Exception):
    pass


class Edit(NamedTuple):
    values: dict[str, Any]
    trigger: BaseTrigger | None


def shown(instance: ActionInstance) -> dict[str, Any]:
    """Return what can be edited, as JSON with its secrets masked. Giving it back to `check` changes nothing."""
    trigger = trigger_of(instance)
    return {name: getattr(instance, name) for name in (*PLAIN, "action", "listeners")} | {
        "parameters": mask_data(instance.parameters),
        "retry": retry_of(instance),
        "trigger": trigger and trigger.spec,
    }


def check(instance: ActionInstance, changes: dict[str, Any]) -> Edit:
    """Lay changes over an instance, which may be unsaved, and return the result or raise `Refusal`."""
    given = shown(instance) | changes
    _check_chosen("action", [given["action"]], actions, [instance.action])
    _check_chosen("listeners", given["listeners"], listeners, instance.listeners)
    with _blaming("retry"):
        retry = None if given["retry"] is None else Retry(**given["retry"] | {"when": None})
    with _blaming():
        options.clean_parameters(given["parameters"])
        parameters = unmask(given["parameters"], instance.parameters)
        chosen = {"parameters": parameters, "listener": given["listeners"], "retry": retry}
        values = options.clean(given["action"], cast(options.Options, {name: given[name] for name in PLAIN} | chosen))
    for name in IDENTITY if instance.is_standing else ():
        if values[name] != getattr(instance, name):
            raise Refusal(name, f"{instance} is set up by the code, so its {name} can be changed only there.")
    if retry and isinstance(instance.retry, dict):
        values["retry"] |= {name: instance.retry[name] for name in RETRY_CODE if name in instance.retry}
    if ActionInstance.objects.filter(group=values["group"], name=values["name"]).exclude(pk=instance.pk).exists():
        raise _taken(values)
    if given["trigger"] is None:
        return Edit(values, None)
    return Edit(values, rehearse(instance, given["trigger"], f"{values['group']}/{values['name']}")[0])


def rehearse(instance: ActionInstance, spec: object, seed: str) -> tuple[BaseTrigger, Trigger]:
    """Return a trigger, and an unsaved row that shows when it would fire for this instance."""
    row = copy.copy(trigger_of(instance)) or Trigger(seed=seed)
    with _blaming("trigger"):
        slot = row.next_at
        row.follow(trigger := triggers.from_json(spec))
        # Code may ask for a moment just gone. From a person it is a slip, and would run at once.
        if isinstance(trigger, OnceTrigger) and row.next_at and slot != row.next_at < clock.now() - LONG_AGO:
            raise ValueError("at: that time has passed; use Run now to run it at once")
    return trigger, row


def save(instance: ActionInstance, edit: Edit) -> list[str]:
    """Return the names of what changed. Unlike `register`, this never takes over another instance of the same name."""
    before = _editable(instance)
    try:
        with _blaming("trigger"), atomic():
            if instance.pk is None:
                vars(instance).update(edit.values)
                instance.save()
            instance.override(*edit)
    except IntegrityError:
        raise _taken(edit.values) from None
    return [name for name, value in _editable(instance).items() if value != before[name]]


def _editable(instance: ActionInstance) -> dict[str, Any]:
    return shown(instance) | {"parameters": instance.parameters}


def refusal_to_delete(instance: ActionInstance) -> str | None:
    if not instance.is_standing or instance.retired:
        return None
    return (
        f"{instance} is set up by the code, so the next cluster to start would bring it back. "
        "Disable it, or take it out of the code and delete it once that is deployed."
    )


def live_runs(instance: ActionInstance) -> int:
    """Count the runs that deleting it would cancel."""
    return instance.jobs().count()


def unmask(given: Any, stored: Any, field: str = "parameters") -> Any:
    """Put stored secrets back wherever a masked value has come back as it was shown, and nowhere else."""
    with suppress(_StillMasked):
        restored = _restore(given, mask_data(stored), stored)
        if mask_data(restored) == mask_data(given):  # Or else a secret would show, in its new place.
            return restored
    raise ValueError(f"{field}: {TYPE_IT_AGAIN}")


def _restore(given: Any, masked: Any, stored: Any) -> Any:
    if given == masked:
        return stored
    if isinstance(given, dict) and isinstance(masked, dict) and len(masked) == len(stored):
        known = dict(zip(masked, stored.items(), strict=True))
        return dict(
            (known[key][0], _restore(item, masked[key], known[key][1])) if key in known else (key, _plain(item))
            for key, item in given.items()
        )
    if isinstance(given, list) and isinstance(masked, list):
        # An item is known by its whole value, not its place: a list may have been reordered.
        return [stored[masked.index(item)] if masked.count(item) == 1 else _plain(item) for item in given]
    return _plain(given)


def _plain(given: Any) -> Any:
    if MASK in repr(given):
        raise _StillMasked
    return given


def _check_chosen(field: str, paths: Any, registry: code_paths.ClassIndex[Any], present: Any) -> None:
    for path in paths:
        if path not in registry.choices and not (path and path in present):
            raise Refusal(field, f"{path!r:.200} is not a registered {registry.kind}.")


def _taken(values: dict[str, Any]) -> Refusal:
    return Refusal("name", f"The group {values['group']} has an instance of this name already.")


@contextmanager
def _blaming(field: str = "") -> Iterator[None]:
    """Turn a `ValueError`, whose first word names what is wrong, into a `Refusal`."""
    try:
        yield
    except ValueError as error:
        word = subject(error)
        raise Refusal(field or {"listener": "listeners"}.get(word, word), str(error), word if field else "") from None
