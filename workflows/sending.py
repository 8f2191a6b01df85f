"""Sends events. Inside a caller's transaction this only appends: a worker matches them after the commit."""

import inspect
from collections.abc import Callable, Iterable
from enum import Enum
from typing import Any

from asgiref.sync import sync_to_async
from django.dispatch import Signal

from scheduled_actions.durations import Duration, to_seconds
from scheduled_actions.engine import clock, storable
from workflows.events import Stored, as_list, channel, key_name, type_name


def trigger(
    type: str | Enum, data: Any = None, *, key: object = None, id: object = None, expires: Duration | None = None
) -> None:
    """Wake every unit that waits for this type and key. If none does, queue the event for the next that will.

    An `id` counts once, whatever the type and key. `expires` bounds the time in the queue.
    """
    post(_addressed(_event(type, data, expires), key, id), queue=True)


async def atrigger(
    type: str | Enum, data: Any = None, *, key: object = None, id: object = None, expires: Duration | None = None
) -> None:
    await sync_to_async(trigger)(type, data, key=key, id=id, expires=expires)


def trigger_many(
    type: str | Enum,
    keys: Iterable[object],
    data: Any = None,
    *,
    ids: Iterable[object] | None = None,
    expires: Duration | None = None,
) -> None:
    """Do as `trigger` does for each key, in order, all or none. `ids` has an item for each key, which may be None."""
    from workflows import inbox

    event, keys = _event(type, data, expires), as_list(keys, "keys")
    inbox.post(*[_addressed(event, *each) for each in zip(keys, as_list(ids, "ids", len(keys)), strict=True)])


def inform(type: str | Enum, data: Any = None, *, key: object = None, id: object = None) -> None:
    """Wake every unit that is waiting for this type and key now. If none is, the event is dropped."""
    post(_addressed(_event(type, data), key, id), queue=False)


async def ainform(type: str | Enum, data: Any = None, *, key: object = None, id: object = None) -> None:
    await sync_to_async(inform)(type, data, key=key, id=id)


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


def post(payload: Stored, *, queue: bool) -> None:
    from workflows import inbox  # It needs models, and this module is imported before Django has loaded them.

    if queue:
        inbox.post(payload)
    else:
        from workflows.store import store

        inbox.post(*inbox.inform_payloads(payload, store.waiting_now(payload["channel"])))


def payload_from(person: str, type: str, data: Any, key: object, id: object, expires: Duration | None) -> Stored:
    """Return the payload of an event that is sent by hand."""
    return _addressed(
        _event(type, data, expires) | {"by": storable.as_text(person, length=storable.NAME_LENGTH)}, key, id
    )


def _check_receiver(function: Callable[..., Any], field: str) -> None:
    try:
        inspect.signature(function).bind_partial(signal=None, sender=None)
    except TypeError:
        raise ValueError(f"{field} is called with all of the signal's keywords: add **_ to its parameters.") from None


def _event(type: str | Enum, data: Any, expires: Duration | None = None) -> Stored:
    event: Stored = {"type": type_name(type), "data": storable.check_json(data, "data"), "at": clock.time()}
    return event | {"until": None if expires is None else event["at"] + to_seconds(expires, "expires")}


def _addressed(event: Stored, key: object, id: object) -> Stored:
    """Return the payload of an event's message."""
    event = event | {"key": key_name(key), "id": None if id is None else storable.check_name(id, "id")}
    return {"channel": channel(event["type"], event["key"]), "event": event}
