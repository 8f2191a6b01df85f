"""Every change of a unit's status, with all that follows from it: jobs, waits, timeline, signals and log lines."""

import logging
from collections.abc import Sequence
from typing import Any

import orjson

from logging_json import Logger
from logging_json.context import job_context
from scheduled_actions.engine import Job, bulk, clock, waking
from workflows import inbox
from workflows.events import RESERVED, TIMEOUT, Stored, channel
from workflows.jobs import FAN_OUT, INBOX, LANE, MESSAGE_CODE, STEPS, step_code
from workflows.models import TimelineEntry, Wait, WorkUnit
from workflows.models.work_unit import POLL
from workflows.running import signalling
from workflows.store import Writes, Written, store
from workflows.work import FIRST_STEP

log = Logger("workflows")
Status, Outcome = WorkUnit.Status, TimelineEntry.Outcome
TRIM_EVERY = 20  # A long timeline is cut back once in this many changes.
FIRST_FEW = 10  # Of the units that one event resumes, this many join the ordinary queue of steps.
SOON = 2.0  # Seconds. The dispatcher is woken for a deadline this near; it finds a later one in time by itself.
SIGNALS: dict[str, str] = {Outcome.RETRIED: "unit_retrying", Outcome.RESTARTED: "unit_started"}


class Changes:
    """Gathers changes of units until `write`. Each unit may be changed once.

    It leaves the instances that it is given as they are, so a transaction that is tried again can reuse them.
    """

    def __init__(self) -> None:
        self.writes = Writes()
        self.time = clock.time()
        self.now = clock.at(self.time)
        self.signals: list[Stored] = []  # To be sent after the commit.
        self._ended: list[tuple[WorkUnit, str, str]] = []
        self._to_wake: set[str] = set()

    def pause(self, unit: WorkUnit, branches: list[Stored], state: Stored, seconds: float) -> None:
        deadline = min((branch["at"] for branch in branches if branch["type"] == TIMEOUT), default=None)
        wake_at = None if deadline is None else clock.at(deadline)
        needs = " ".join(sorted({each[edge] for each in branches for edge in ("then", "on_failure") if edge in each}))
        values = {"state": state, "branches": branches, "needs": needs, "received": None, "wake_at": wake_at}
        self._record(unit, Outcome.PAUSED, Status.PAUSED, "", seconds, values)
        if deadline is not None and deadline < self.time + SOON:
            self._to_wake.add(waking.DISPATCHER)
        if channels := {channel(each["type"], each["key"]) for each in branches if each["type"] != TIMEOUT}:
            for number in channels:
                self.writes.insert(Wait, {"unit_id": unit.pk, "version": unit.version + 1, "channel": number})
            self.post({"unit": unit.pk})  # What it waits for may be queued, or have ended, already.

    def resume(
        self, unit: WorkUnit, step: str, event: Stored, place: int, claim: bulk.Values | None = None
    ) -> bulk.Values:
        """Return the row of the step's job, which is made with the `claim` if there is one.

        `place` counts the units that the same event has resumed before. Past the first few it is the job's priority,
        so that an event for 100,000 units holds up neither a lone unit nor an event for a hundred.
        """
        values: bulk.Values = {
            "status": Status.RUNNING,
            "step": step,
            "received": _with_the_wait(event, unit),
            "branches": [],
            "wake_at": None,
        }
        self.writes.update(unit, values | {"needs": step, "changed_at": self.now})
        self.writes.delete(Wait, "unit_id", unit.pk)
        self.signals += signalling.for_unit("unit_resumed", unit, step)
        placing = claim or ({} if place < FIRST_FEW else {"queue": FAN_OUT, "priority": place})
        return self._add_step(unit, step, unit.version, event, **placing)

    def complete(self, unit: WorkUnit, state: Stored, seconds: float) -> None:
        self._end(unit, Status.COMPLETED, "", seconds, {"state": state, "received": None, "ended_at": self.now})

    def fail(self, unit: WorkUnit, error: str, seconds: float | None = None, **more: Any) -> None:
        self._end(unit, Status.FAILED, error, seconds, {"wake_at": None} | more)

    def cancel(self, unit: WorkUnit) -> None:
        values: bulk.Values = {"branches": [], "received": None, "wake_at": None, "ended_at": self.now}
        self._end(unit, Status.CANCELLED, "", None, values)

    def try_later(self, unit: WorkUnit, error: str, seconds: float, wait: float, tries: int) -> None:
        self._record(unit, Outcome.RETRYING, Status.RUNNING, error, seconds, {})
        due_at = clock.at(self.time + wait)
        timing = {"state": Job.State.WAITING, "due_at": due_at, "wake_at": due_at}
        self._add_step(unit, unit.step, unit.version + 1, unit.received, tries=tries, **timing)
        self._to_wake.add(waking.DISPATCHER)

    def retry(self, unit: WorkUnit, correction: Stored) -> None:
        """`correction` is laid over its event."""
        # Cancelling a unit queues its unhandled event again if that has a `number`. This one has been handled.
        received = unit.received and {name: value for name, value in unit.received.items() if name != "number"}
        received = received and received | correction
        self._record(unit, Outcome.RETRIED, Status.RUNNING, "", None, {"received": received})
        # A unit that still has branches failed while waiting, and its job will only pause it again. That job is named
        # after the first step, which every class has, because the step that paused it may be gone by now.
        self._add_step(unit, FIRST_STEP if unit.branches else unit.step, unit.version + 1, unit.received)

    def wait_again(self, unit: WorkUnit) -> None:
        """Drop the event that a unit failed on. As in `retry`, its job will only pause it again."""
        event = unit.received or {}
        branches = event.get("branches") or [{"type": event["type"], "key": event["key"], "then": unit.step}]
        self._record(unit, Outcome.RETRIED, Status.RUNNING, "", None, {"received": None, "branches": branches})
        self._add_step(unit, FIRST_STEP, unit.version + 1, None)

    def restart(self, unit: WorkUnit) -> None:
        values: bulk.Values = {"step": FIRST_STEP, "needs": FIRST_STEP, "branches": [], "ended_at": None}
        self._record(unit, Outcome.RESTARTED, Status.RUNNING, "", None, values)
        self._add_step(unit, FIRST_STEP, unit.version + 1, None)

    def post(self, payload: Stored, priority: int = 0) -> None:
        """Append a message to the inbox, as part of these writes."""
        self._add_job(INBOX, MESSAGE_CODE, None, bulk.dumps(payload), "", priority=priority)

    def include(self, other: "Changes") -> None:
        """Take on the changes of other units."""
        self.writes.include(other.writes)
        self.signals += other.signals
        self._ended += other._ended
        self._to_wake |= other._to_wake

    def write(self, *, last: bool = False) -> Sequence[int]:
        """Write it all in the open transaction, and return the ids of the jobs that were made with a claim.

        Raise `ClaimLost` if a finished job's claim is lost, or if a unit has changed since it was read. `last` says
        that the caller does nothing more in this transaction, so the commit may share a round trip with the writes.
        """
        write = store.write_last if last and not (self._ended or self.signals) else store.write
        written = write(self.writes) if self.writes else Written()
        if ends := [inbox.end_payload(unit.job_ref) for unit, _, _ in self._ended if unit.pk in written.watched]:
            inbox.post(*ends)
        signalling.send_later(self.signals)
        for lane in self._to_wake - {waking.serving}:  # A worker finds new jobs of the lane that it serves by itself.
            waking.wake(lane)
        return written.claimed_ids

    def log(self) -> None:
        """Call this after the commit."""
        for unit, status, error in self._ended:
            context = _merged(unit.context, (unit.received or {}).get("context", ""))
            with job_context(context, unit=unit.pk, unit_key=unit.key, workflow=unit.name, step=unit.step):
                log.event(
                    "unit.ended",
                    "%s: %s",
                    str(unit),
                    f"{status}: {error.splitlines()[0]}" if error else str(status),
                    level=logging.ERROR if error else logging.INFO,
                    outcome="failure" if error else "success" if status == Status.COMPLETED else "unknown",
                    duration=self.now - unit.started_at,
                )

    def _end(self, unit: WorkUnit, status: str, error: str, seconds: float | None, values: bulk.Values) -> None:
        self._record(unit, status, status, error, seconds, values)
        if unit.status == Status.PAUSED:
            self.writes.delete(Wait, "unit_id", unit.pk)
        self._ended.append((unit, status, error))

    def _record(
        self, unit: WorkUnit, outcome: str, status: str, error: str, seconds: float | None, values: bulk.Values
    ) -> None:
        version = unit.version + 1
        self.writes.update(
            unit, {"status": status, "version": version, "error": error, "changed_at": self.now} | values
        )
        received = unit.received if seconds is not None else None
        received = received and {name: value for name, value in received.items() if name != "branches"}
        entry = {"step": unit.step, "outcome": outcome, "received": received, "error": error, "seconds": seconds}
        self.writes.insert(TimelineEntry, {"unit_id": unit.pk, "version": version, "at": self.now} | entry)
        if version > TimelineEntry.KEPT and version % TRIM_EVERY == 0:
            bulk.delete(
                TimelineEntry.objects.filter(unit=unit.pk, version__lte=version - TimelineEntry.KEPT).order_by()
            )
        self.signals += signalling.for_unit(SIGNALS.get(outcome, f"unit_{outcome}"), unit, unit.step, error)

    def _add_step(self, unit: WorkUnit, step: str, version: int, event: Stored | None, **more: Any) -> bulk.Values:
        context = _merged(unit.context, event.get("context", "") if event else "")
        return self._add_job(STEPS, step_code(unit.name, step), unit.job_ref, str(version), context, **more)

    def _add_job(
        self, queue: str, code: str, ref: str | None, payload: str, context: str, /, **more: Any
    ) -> bulk.Values:
        row = {"state": Job.State.READY, "due_at": self.now, "lane": LANE, "queue": queue, "code": code, "ref": ref}
        row |= {"payload": payload, "context": context} | more
        self.writes.insert(Job, row)
        if row["state"] == Job.State.READY:
            self._to_wake.add(LANE)
        return row


def _with_the_wait(event: Stored, unit: WorkUnit) -> Stored:
    """Add what `wait_again` needs, unless the event itself says that. A poll that lost cannot be started anew."""
    if len(unit.branches) == 1 or event["type"].startswith(RESERVED):
        return event
    return event | {"branches": [each for each in unit.branches if each.get("model") != POLL]}


def _merged(started: str, sent: str) -> str:
    """Lay the log context of an event's sender over that of the unit's start."""
    return bulk.dumps(orjson.loads(started) | orjson.loads(sent)) if started and sent else started or sent
