"""Carries out what matching decides."""

from scheduled_actions.engine import bulk
from scheduled_actions.engine.claiming import Claimant
from scheduled_actions.engine.models import Job
from scheduled_actions.engine.queue import Claimed
from scheduled_actions.engine.storable import as_text
from workflows.events import Stored
from workflows.models import QueuedEvent, Waiting, WorkUnit
from workflows.models.work_unit import POLL
from workflows.running import awaited
from workflows.running.changes import Changes
from workflows.work import missing_steps

BYTES_AT_ONCE = 2_000_000  # Well inside what MySQL takes in one statement.


class Waker:
    """The first `room` units that it wakes are claimed for this worker, which saves them a trip through the queue."""

    def __init__(self, who: Claimant, room: int) -> None:
        self.changes = Changes()
        self.claimed: list[tuple[Claimed, WorkUnit]] = []
        self._claim = {"state": Job.State.RUNNING, "cluster": who.cluster, "shift": who.shift, "claim": who.claim}
        self.room, self._bytes = room, 0
        self._kept: list[tuple[bulk.Values, WorkUnit]] = []
        self._losers: list[Stored] = []
        self._sent: list[Changes] = []

    def wake(self, unit: WorkUnit, winner: Stored, event: Stored) -> None:
        self._losers += [branch for branch in unit.branches if branch is not winner]
        if "context" in winner:
            event = event | {"context": winner["context"]}
        if (step := winner.get("then" if event.get("succeeded", True) else "on_failure")) is None:
            error = f"It waited for {Waiting.from_branch(winner)}, which ended as {event['status']}. {event['error']}"
            still_open = [each for each in unit.branches if each is winner or each.get("model") != POLL]
            self.changes.fail(unit, as_text(error.strip()), branches=still_open)
        elif self.room and not missing_steps(unit.name, [step]):
            self.room -= 1
            self._kept.append((self.changes.resume(unit, step, event, self._claim), unit))
            unit.status, unit.step, unit.received, unit.branches = WorkUnit.Status.RUNNING, step, event, []
        else:
            self.changes.resume(unit, step, event)
        self._weigh(event)

    def queue(self, event: Stored) -> None:
        self.changes.insert(QueuedEvent, QueuedEvent.row_of(event))
        self._weigh(event)

    def finish(self) -> None:
        self._send()
        awaited.abandon(self._losers)

    def log(self) -> None:
        for changes in self._sent:
            changes.log()

    def _weigh(self, event: Stored) -> None:
        self._bytes += len(bulk.dumps(event))
        if self._bytes > BYTES_AT_ONCE:
            self._send()
            self.changes, self._bytes = Changes(), 0

    def _send(self) -> None:
        self.changes.send()
        self._sent.append(self.changes)
        for pk, (row, unit) in zip(self.changes.claimed_ids, self._kept, strict=True):
            known = {name: row[name] for name in ("claim", "queue", "code", "ref", "payload", "context")}
            fresh: bulk.Values = {"priority": 0, "key": None, "tries": 0, "snoozes": 0, "crashes": 0, "verdict": 0}
            self.claimed.append((Claimed(pk, due_at=self.changes.time, **known, **fresh), unit))
        self._kept = []
