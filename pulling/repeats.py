"""Slows a feed whose handlers go round in a loop, as when the last page's `next` link is that page itself.

A *step* is an answer together with the request that its handler asks for at once. Handlers are in a loop when they
take a step again that they took on the way here. Each follow-up carries the `Trail` that is needed to tell.
"""

import json
import logging
from collections.abc import Sequence
from typing import NamedTuple, Self

from logging_json import Logger
from pulling.errors import TimedOut
from pulling.request import Request
from pulling.response import Response, StreamedResponse
from pulling.running.consumers import FollowUp, ResponseConsumer
from pulling.running.handler_call import HandlerCall
from scheduled_actions.engine import Retry, bulk, storable

log = Logger("pulling")
LONG_POLL = 0.5  # A provider that takes so many seconds to answer sets the pace itself.
WAITS = Retry(delay=1, max_delay=60, jitter=0)
PAYLOAD_KEY = "trail"


class Trail(NamedTuple):
    """Digests of two earlier steps. The last finds a loop of one step at once, and the checkpoint a loop of any length.

    The checkpoint moves whenever `steps` reaches a power of two, which is Brent's method of finding a cycle.
    """

    last: int | None = None
    checkpoint: int | None = None
    steps: int = 0
    repeats: int = 0  # How often the checkpoint's step has been taken again.

    def after(self, step: int) -> Self:
        if step == self.last:
            return type(self)(step, step, 1, self.repeats + 1 if step == self.checkpoint else 1)
        if step == self.checkpoint:  # Going back to where it was set keeps it in place for another round.
            return type(self)(step, step, 1 << (self.steps.bit_length() - 1), self.repeats + 1)
        if (steps := self.steps + 1).bit_count() == 1:
            return type(self)(step, step, steps, 0)
        return self._replace(last=step, steps=steps)

    @property
    def is_a_repeat(self) -> bool:
        return self.repeats > 0 and self.last == self.checkpoint


class RepeatLimiter(ResponseConsumer):
    def prepare_follow_ups(self, call: HandlerCall, follow_ups: Sequence[FollowUp]) -> Sequence[FollowUp]:
        if not any(each.continues(call.attempt) for each in follow_ups) or (answer := _quick_answer(call)) is None:
            return follow_ups
        trail = Trail(*json.loads(call.attempt.job.payload).get(PAYLOAD_KEY, ()))
        return [_with_trail(each, trail, answer) if each.continues(call.attempt) else each for each in follow_ups]


def _quick_answer(call: HandlerCall) -> int | None:
    """Return a digest of what the handler was given, or None if the provider took its time over that."""
    answer = getattr(call.answer, "response", call.answer)
    if isinstance(answer, StreamedResponse):
        return answer.body.checksum if answer.elapsed < LONG_POLL else None
    if isinstance(answer, Response):
        return storable.digest(answer.content) if answer.elapsed < LONG_POLL else None
    return None if isinstance(answer, TimedOut) else storable.digest(type(answer).__name__.encode())


def _with_trail(follow_up: FollowUp, trail: Trail, answer: int) -> FollowUp:
    stored = json.loads(follow_up.template["payload"])
    request = Request.from_stored(stored)
    # Properties are left out: the provider never sees them, and a handler may count its pages there.
    trail = trail.after(
        storable.digest(repr((answer, request.method, request.url, request.headers, request.body)).encode())
    )
    follow_up = follow_up._replace(
        template=follow_up.template | {"payload": bulk.dumps(stored | {PAYLOAD_KEY: [*trail]})}
    )
    if not trail.is_a_repeat:
        return follow_up
    if trail.repeats == 1:
        text = "%s asks for %s again and again, and gets the same answer, so it is slowed"
        log.event("pull.repeating", text, follow_up.feed.dotted_path, request.shown_url, level=logging.WARNING)
    return follow_up._replace(delay=WAITS.wait_after(trail.repeats), is_slowed=True)
