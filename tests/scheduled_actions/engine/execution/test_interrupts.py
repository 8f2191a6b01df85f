import asyncio

import pytest

from scheduled_actions.engine import Interrupted, StopReason
from scheduled_actions.engine.execution import interrupts


def test_an_interrupt_just_before_async_code_begins_keeps_it_from_running():
    reasons, begun, ran = [StopReason.NONE], [], []

    async def code():
        ran.append(True)

    def hand_over_and_be_interrupted():
        begun.append(interrupts.stoppable(code(), interrupts.is_guarded()))
        reasons.append(StopReason.TIMED_OUT)
        interrupts.on_signal()

    with pytest.raises(Interrupted):
        interrupts.interruptible(hand_over_and_be_interrupted, lambda: reasons[-1])
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(*begun)
    assert not ran
