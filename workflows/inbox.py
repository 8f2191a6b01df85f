"""The inbox: a queue of messages, each saying that something has happened for which a paused unit may be waiting.

Posting a message only appends a job, so it is safe in any transaction. Workers match the messages in order.
"""

import json
from dataclasses import dataclass, fields
from typing import Any, Self

from scheduled_actions.engine import Job, bulk, clock, lanes, queue, waking
from workflows.events import ENDED, Stored, channel
from workflows.jobs import INBOX, LANE, MESSAGE_CODE

UNITS_AT_ONCE = 500  # The most waiting units that one transaction of matching reads. All other units wait for it.
UNITS_PER_MESSAGE = 2000  # The most that one message of `inform` lists.
YIELDING = 1  # The priority of a message for one of very many units. All ordinary messages go ahead of it.


@dataclass
class Message:
    """A message as matching reads it. Apart from `id`, which is its job's, the fields are the payload's keys.

    It is addressed either to the units that wait on a `channel` (one type and key), or to one `unit`. Whatever else it
    says, it makes matching look for queued events and ended work that its addressees wait for.
    """

    id: int

    channel: int | None = None
    event: Stored | None = None
    only: dict[str, int] | None = None  # From `inform`: the version of each unit that was waiting, by its id.
    after: int = 0  # Where too many units wait to be read at once: go on with those whose ids are above this.
    taken: int = 0  # How many units the same cause has resumed before. An event that any took must not be queued.

    unit: int | None = None
    overdue: int | None = None  # The unit's deadline passed while it had this version.
    ended: int | None = None  # Work that the unit awaits was seen to have ended while the unit had this version.

    @classmethod
    def read(cls, id: int, payload: str, context: str) -> Self:
        """Ignore unknown keys, which a newer version may have written."""
        message = cls(id, **{key: value for key, value in json.loads(payload).items() if key in _KEYS})
        if message.channel is None and message.unit is None:
            raise ValueError("A message needs a channel or a unit.")
        if message.event:
            message.event["context"] = context
        return message

    def save(self) -> None:
        """Store how far it has been delivered. It keeps its place in the inbox."""
        Job.objects.filter(pk=self.id).update(payload=bulk.dumps({key: getattr(self, key) for key in _KEYS}))


_KEYS = frozenset(field.name for field in fields(Message)) - {"id"}


def post(*payloads: Stored, due_at: float | None = None, priority: int = 0) -> None:
    """Append messages, each given as a dict of `Message`'s fields."""
    rows = [{"payload": bulk.dumps(payload)} for payload in payloads]
    queue.enqueue(LANE, rows, due_at=due_at, priority=priority, queue=INBOX, code=MESSAGE_CODE)


def inform_payloads(payload: Stored, waiting: dict[int, int]) -> list[Stored]:
    """Address an event to exactly these units, given with their versions, in as many messages as that takes."""
    waits = sorted(waiting.items())
    return [
        payload
        | {
            "only": {str(unit): version for unit, version in waits[first : first + UNITS_PER_MESSAGE]},
            "after": waits[first - 1][0] if first else 0,
            "taken": first,
        }
        for first in range(0, len(waits) or 1, UNITS_PER_MESSAGE)
    ]


def end_payload(ref: str) -> Stored:
    """Return the message that the work with this job ref has ended."""
    return {"channel": channel(ENDED, ref)}


def postpone(message_id: int) -> None:
    """Take a message out of the inbox for a while. Later ones go ahead of it."""
    later = clock.now() + lanes.POSTPONE_BY
    Job.objects.ready().filter(pk=message_id).update(state=Job.State.WAITING, wake_at=later)
    waking.wake(waking.DISPATCHER)


def on_unit_deleted(instance: Any, **_: Any) -> None:
    post(end_payload(instance.job_ref))  # Even if `instance.watched` is false: it may have been read long ago.


def on_watched_job_ended(refs: list[str], **_: Any) -> None:
    post(*map(end_payload, refs))
