"""Sends events. Inside a caller's transaction this only appends: a worker matches them after the commit."""

import inspect
from collections.abc import Callable
from enum import Enum
from typing import Any

from django.dispatch import Signal

from scheduled_actions.durations import Duration, to_seconds
from scheduled_actions.engine import clock
from scheduled_actions.engine.storable import check_json, check_name
from workflows.events import Stored, channel, key_name, type_name


def trigger(
    type: str | Enum, data: Any = None, *, key: object = None, id: object = None, expires: Duration | None = None
) -> None:
    """Wake every unit that waits for this type and key. If none does, queue the event for the next that will.

    An `id` counts once, whatever the type and key. `expires` bounds the time in the queue.
    """
    from workflows.running import mail

    letter = _letter(type, data, key, id)
    if expires is not None:
        letter["event"]["until"] = letter["event"]["at"] + to_seconds(expires, "expires")
    mail.post(letter)


def inform(type: str | Enum, data: Any = None, *, key: object = None, id: object = None) -> None:
    """Wake every unit that is waiting for this type and key now. If none is, the event is dropped."""
    from workflows.running import mail, matching, reading

    letter = _letter(type, data, key, id)
    waits, size = sorted(reading.waiting_now(letter["channel"]).items()), matching.UNITS_AT_ONCE
    pages = [
        {
            "only": {str(unit): turn for unit, turn in waits[first : first + size]},
            "after": first and waits[first - 1][0],
        }
        for first in range(0, len(waits) or 1, size)
    ]
    mail.post(*(letter | page for page in pages))


def connect(
    signal: Signal,
    type: str | Enum,
    *,
    queue: bool,
    sender: Any = None,
    key: Any = None,
    data: Any = None,
    id: Callable[..., object] | None = None,
    when: Callable[..., object] | None = None,
    expires: Duration | None = None,
) -> Callable[[], None]:
    """Send an event whenever a Django signal is sent: by `trigger` if `queue` is true, else by `inform`.

    `key`, `data`, `id` and `when` are functions of the signal's keywords; `key` and `data` may be plain values too.
    Returns a function that disconnects it.
    """
    name = type_name(type)
    if not isinstance(queue, bool):
        raise ValueError(f"queue must be True, to trigger, or False, to inform; not {queue!r:.60}.")
    if expires is not None and not queue:
        raise ValueError("expires needs queue=True: an informed event is never queued.")
    for field, function in {"id": id, "when": when}.items():
        if not (function is None or callable(function)):
            raise ValueError(f"{field} must be a function of the signal's keywords.")
    for field, function in {"key": key, "data": data, "id": id, "when": when}.items():
        if callable(function):
            _check_receiver(function, field)
    options = {} if expires is None else {"expires": to_seconds(expires, "expires")}
    send: Callable[..., None] = trigger if queue else inform

    def receive(**keywords: Any) -> None:
        def value(option: Any) -> Any:
            return option(**keywords) if callable(option) else option

        loading_a_fixture = keywords.get("raw")
        if not loading_a_fixture and (when is None or when(**keywords)):
            send(name, value(data), key=value(key), id=value(id), **options)

    def disconnect() -> None:
        signal.disconnect(receive, sender=sender)

    signal.connect(receive, sender=sender, weak=False)
    return disconnect


def _check_receiver(function: Callable[..., Any], field: str) -> None:
    try:
        inspect.signature(function).bind_partial(signal=None, sender=None)
    except TypeError:
        raise ValueError(f"{field} is called with all of the signal's keywords: add **_ to its parameters.") from None


def _letter(type: str | Enum, data: Any, key: object, id: object) -> Stored:
    event: Stored = {
        "type": type_name(type),
        "key": key_name(key),
        "data": check_json(data, "data"),
        "id": None if id is None else check_name(id, "id"),
        "at": clock.time(),
        "until": None,
    }
    return {"channel": channel(event["type"], event["key"]), "event": event}
