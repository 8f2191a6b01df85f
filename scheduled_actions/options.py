"""Checks an instance's options where they are given, and puts them in their stored form."""

from collections.abc import Sequence
from typing import Any, TypedDict

from django.core.exceptions import ValidationError
from django.core.validators import validate_email

from scheduled_actions.definitions import Concurrency, ExecutionListener, actions, listeners
from scheduled_actions.durations import Duration, to_seconds
from scheduled_actions.engine import Retry, code_paths, storable
from scheduled_actions.triggers import BaseTrigger

DEFAULT = "default"
MOST_LISTENERS = 5
MOST_ADDRESSES = 100
Listener = type[ExecutionListener] | str


class Options(TypedDict, total=False):
    """What `register`, `@action` and `command` take."""

    name: str
    group: str | None
    parameters: dict[str, Any] | None
    trigger: BaseTrigger | None
    timeout: Duration | None
    listener: Listener | Sequence[Listener] | None
    concurrency: Concurrency | str
    retry: Retry | None
    owners: str | Sequence[str] | None
    watchers: str | Sequence[str] | None
    priority: int
    queue: str | None


def clean(action: Any, options: Options) -> dict[str, Any]:
    """Return the instance's field values, or raise `ValueError` naming the field."""
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"Unknown options: {', '.join(sorted(unknown))}.")
    timeout, retry, trigger = options.get("timeout"), options.get("retry"), options.get("trigger")
    if not isinstance(retry, Retry | None):
        raise ValueError(f"retry must be a Retry, not {retry!r:.60}.")
    if not isinstance(trigger, BaseTrigger | None):
        raise ValueError(f"trigger must be a CronTrigger, IntervalTrigger or OnceTrigger, not {trigger!r:.60}.")
    chosen = _listed(options.get("listener"), "listener", MOST_LISTENERS)
    return {
        "name": storable.check_name(options.get("name"), "name").strip(),
        "group": storable.check_name((options.get("group") or "").strip() or DEFAULT, "group"),
        "action": _path(getattr(action, "action_class", action), actions, "an Action subclass or an @action function"),
        "parameters": clean_parameters(options.get("parameters")),
        "timeout": None if timeout is None else to_seconds(timeout, "timeout", allow_zero=False),
        "listeners": [_path(listener, listeners, "an ExecutionListener subclass") for listener in chosen],
        "concurrency": clean_concurrency(options.get("concurrency", Concurrency.REJECT)),
        "retry": retry and retry.to_json(),
        "owners": _addresses(options.get("owners"), "owners"),
        "watchers": _addresses(options.get("watchers"), "watchers"),
        "priority": storable.check_integer(options.get("priority", 0), "priority"),
        "queue": clean_queue((options.get("queue") or "").strip() or DEFAULT),
    }


def clean_parameters(parameters: Any) -> dict[str, Any]:
    if not isinstance(parameters, dict | None):
        raise ValueError(f"parameters must be a dict, not a {type(parameters).__name__}.")
    return storable.check_json(parameters or {}, "parameters")


def _path(code: Any, registry: code_paths.ClassIndex[Any], wanted: str) -> str:
    if code is None:
        raise ValueError(f"{registry.kind} is required.")
    found = registry.find(code.strip()) if isinstance(code, str) else code
    path = vars(found).get("dotted_path", code_paths.path_of(found)) if isinstance(found, type) else ""
    if not registry.find(path):
        raise ValueError(f"{registry.kind} {code!r:.200} is not registered: it must be {wanted}, in an actions.py.")
    return str(path)


def clean_queue(name: Any) -> str:
    if not isinstance(name, str):
        raise ValueError(f"queue must be a name, not {name!r:.60}.")
    return storable.check_name(name.strip(), "queue")


def clean_concurrency(value: Any) -> str:
    try:
        return Concurrency(str(value).strip().lower()).value
    except ValueError:
        raise ValueError(f"concurrency must be REJECT, QUEUE, ALLOW or REPLACE, not {value!r:.60}.") from None


def _listed(value: Any, field: str, most: int) -> list[Any]:
    items = list(value) if isinstance(value, list | tuple | set) else [] if value is None else [value]
    if len(items) > most:
        raise ValueError(f"{field} has {len(items)} entries; the limit is {most}.")
    return items


def _addresses(value: Any, field: str) -> list[str]:
    addresses = [str(address).strip() for address in _listed(value, field, MOST_ADDRESSES)]
    for address in addresses:
        try:
            validate_email(address)
        except ValidationError:
            raise ValueError(f"{field}: {address!r:.100} is not an email address.") from None
    return addresses
