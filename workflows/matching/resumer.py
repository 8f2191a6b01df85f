"""Writes what a pass of matching decides."""

from scheduled_actions.engine import Claimant, ClaimedJob, Job, bulk, queue, storable
from workflows.events import Stored
from workflows.matching.paused_unit import PausedUnit
from workflows.models import QueuedEvent, Waiting, WorkUnit
from workflows.models.work_unit import POLL
from workflows.running.abandoning import abandon
from workflows.running.changes import FIRST_FEW, Changes
from workflows.work import missing_steps

BYTES_AT_ONCE = 2_000_000  # Of events, in one write: well inside what MySQL takes in one statement.
_FRESH = queue.NO_JOB._replace(key=None, outage_at=None, batch=None)  # Its priority and all its counts are 0.


class Resumer:
    """Resumes units and queues events.

    The step jobs of the first `claims_left` units are inserted already claimed by `who`, which saves a claim and a
    second read of each unit. `changes` is replaced whenever it has grown large and been written, so do not keep it.
    """

    def __init__(self, who: Claimant, claims_left: int) -> None:
        self.changes = Changes()
        self.claims_left = claims_left
        self.claimed: list[tuple[ClaimedJob, WorkUnit]] = []  # Complete after `finish`.
        self._claim = {"state": Job.State.RUNNING, "cluster": who.cluster, "shift": who.shift, "claim": who.claim}
        self._unwritten_bytes = 0
        self._unwritten_claims: list[tuple[bulk.Values, WorkUnit]] = []  # Each job's row, which has no id yet.
        self._losing_branches: list[Stored] = []
        self._written: list[Changes] = []

    def resume(self, paused: PausedUnit, event: Stored, place: int = 0) -> None:
        """Queue the step of the branch that this event wins; or fail the unit, for a failure that has no step."""
        unit, winner = paused.unit, paused.branches[event["type"], event["key"]]
        self._losing_branches += [branch for branch in unit.branches if branch is not winner]
        if "context" in winner:
            event = event | {"context": winner["context"]}
        if (step := winner.get("then" if event.get("succeeded", True) else "on_failure")) is None:
            self._fail(unit, winner, event)
        elif self.claims_left and place < FIRST_FEW and not missing_steps(unit.name, [step]):
            self.claims_left -= 1
            self._unwritten_claims.append((self.changes.resume(unit, step, event, place, self._claim), unit))
            # The step is run from this instance, without reading the row again.
            unit.status, unit.step, unit.received, unit.branches = WorkUnit.Status.RUNNING, step, event, []
        else:
            self.changes.resume(unit, step, event, place)
        self._write_if_large(event)

    def queue(self, event: Stored) -> None:
        """Keep an event for the next unit that waits for it."""
        self.changes.writes.insert(QueuedEvent, QueuedEvent.row_of(event))
        self._write_if_large(event)

    def finish(self) -> None:
        self._write()
        abandon(self._losing_branches)

    def log(self) -> None:
        """Call this after the commit."""
        for changes in self._written:
            changes.log()

    def _fail(self, unit: WorkUnit, winner: Stored, event: Stored) -> None:
        error = f"It waited for {Waiting.from_branch(winner)}, which ended as {event['status']}. {event['error']}"
        # `retry()` waits for these branches again. A poll that lost is being cancelled, and cannot be started anew.
        branches = [each for each in unit.branches if each is winner or each.get("model") != POLL]
        self.changes.fail(unit, storable.as_text(error.strip()), branches=branches)

    def _write_if_large(self, event: Stored) -> None:
        self._unwritten_bytes += len(bulk.dumps(event))
        if self._unwritten_bytes > BYTES_AT_ONCE:
            self._write()
            self.changes, self._unwritten_bytes = Changes(), 0

    def _write(self) -> None:
        claimed_ids = self.changes.write()
        self._written.append(self.changes)
        for pk, (row, unit) in zip(claimed_ids, self._unwritten_claims, strict=True):
            known = {name: row[name] for name in ("claim", "queue", "code", "ref", "payload", "context")}
            self.claimed.append((_FRESH._replace(id=pk, due_at=self.changes.time, **known), unit))
        self._unwritten_claims = []
