"""Every change of a unit's status, with all that follows from it: jobs, waits, timeline, signals and log lines."""

import logging
from typing import Any

import orjson

from logging_json import Logger
from logging_json.context import job_context
from scheduled_actions.engine import bulk, clock, waking
from scheduled_actions.engine.models import Job
from workflows.events import TIMEOUT, Stored, channel
from workflows.models import TimelineEntry, Wait, WorkUnit
from workflows.running import mail, notices
from workflows.running.writes import Writes
from workflows.sql import LANE, MAIL, STEPS
from workflows.work import FIRST_STEP

log = Logger("workflows")
Status, Outcome = WorkUnit.Status, TimelineEntry.Outcome
TRIM_EVERY = 20
SOON = 2.0  # The dispatcher finds a later deadline by itself.
SIGNALS: dict[str, str] = {Outcome.RETRIED: "unit_retrying"}


class Changes(Writes):
    """It leaves the instances that it is given as they are, so a transaction that is tried again can reuse them."""

    def __init__(self) -> None:
        super().__init__()
        self.time = clock.time()
        self.now = clock.at(self.time)
        self.notices: list[Stored] = []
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
                self.insert(Wait, {"unit_id": unit.pk, "turn": unit.turn + 1, "channel": number})
            self.post({"unit": unit.pk})

    def resume(self, unit: WorkUnit, step: str, event: Stored, claim: bulk.Values | None = None) -> bulk.Values:
        """Return the row of the step's job, which is made with the `claim` if there is one."""
        values: bulk.Values = {
            "status": Status.RUNNING,
            "step": step,
            "received": event,
            "branches": [],
            "wake_at": None,
        }
        self.update(unit, values | {"needs": step, "changed_at": self.now})
        self.delete(Wait, "unit_id", unit.pk)
        self.notices += notices.of_unit("unit_resumed", unit, step)
        return self._add_step(unit, step, unit.turn, event, **(claim or {}))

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
        self._add_step(unit, unit.step, unit.turn + 1, unit.received, tries=tries, **timing)
        self._to_wake.add(waking.DISPATCHER)

    def retry(self, unit: WorkUnit) -> None:
        # Without its place in the queue, the event that it failed on is not given back by a cancel.
        received = unit.received and {name: value for name, value in unit.received.items() if name != "number"}
        self._record(unit, Outcome.RETRIED, Status.RUNNING, "", None, {"received": received})
        # With branches left, it is their wait that failed, and no step's code is needed to wait again.
        self._add_step(unit, FIRST_STEP if unit.branches else unit.step, unit.turn + 1, unit.received)

    def post(self, letter: Stored) -> None:
        self._add_job(MAIL, mail.CODE, None, bulk.dumps(letter), "")

    def send(self, *, last: bool = False) -> None:
        super().send(last=last and not (self._ended or self.notices))
        if watched := [mail.of_end(unit.job_ref) for unit, _, _ in self._ended if unit.pk in self.watched]:
            mail.post(*watched)
        notices.give(self.notices)
        for lane in self._to_wake - {waking.serving}:
            waking.wake(lane)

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
            self.delete(Wait, "unit_id", unit.pk)
        self._ended.append((unit, status, error))

    def _record(
        self, unit: WorkUnit, outcome: str, status: str, error: str, seconds: float | None, values: bulk.Values
    ) -> None:
        turn = unit.turn + 1
        self.update(unit, {"status": status, "turn": turn, "error": error, "changed_at": self.now} | values)
        received = unit.received if seconds is not None else None
        entry = {"step": unit.step, "outcome": outcome, "received": received, "error": error, "seconds": seconds}
        self.insert(TimelineEntry, {"unit_id": unit.pk, "turn": turn, "at": self.now} | entry)
        if turn > TimelineEntry.KEPT and turn % TRIM_EVERY == 0:
            bulk.delete(TimelineEntry.objects.filter(unit=unit.pk, turn__lte=turn - TimelineEntry.KEPT).order_by())
        self.notices += notices.of_unit(SIGNALS.get(outcome, f"unit_{outcome}"), unit, unit.step, error)

    def _add_step(self, unit: WorkUnit, step: str, turn: int, event: Stored | None, **more: Any) -> bulk.Values:
        context = _merged(unit.context, event.get("context", "") if event else "")
        return self._add_job(STEPS, code_of(unit.name, step), unit.job_ref, str(turn), context, **more)

    def _add_job(self, queue: str, code: str, ref: str | None, payload: str, context: str, **more: Any) -> bulk.Values:
        row = {"state": Job.State.READY, "due_at": self.now, "lane": LANE, "queue": queue, "code": code, "ref": ref}
        row |= {"payload": payload, "context": context} | more
        self.insert(Job, row)
        if row["state"] == Job.State.READY:
            self._to_wake.add(LANE)
        return row


def code_of(name: str, step: str) -> str:
    return f"{name}.{step}"


def _merged(started: str, sent: str) -> str:
    """Lay the log context of an event's sender over that of the unit's start."""
    return bulk.dumps(orjson.loads(started) | orjson.loads(sent)) if started and sent else started or sent
