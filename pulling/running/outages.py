"""Tells a provider's outage from the failures of single pulls, so that an outage uses up no pull's tries.

A provider is *failing* from the first request that fails as they do in an outage, until it answers one that was sent
later. When enough pulls have failed in that time it is *down*: its pulls wait, and one at a time is sent as a *probe*.
All of this goes for each account too.
"""

from typing import Any, NamedTuple, Self

from pulling.running.attempt import Result
from scheduled_actions.engine import ClaimedJob, bulk, clock

DOWN_AFTER_PULLS = 10
LONGEST_OUTAGE = 86_400.0  # After this, failures use tries again.
LONGEST_WAIT = 30.0
FORGOTTEN_AFTER = 3600.0  # With no request in this time, a further failure begins a new outage.
# A provider that has just recovered may merely have a long run of broken URLs in its queue. Counting it as down after
# every few of them would hold up its good ones, so it must then fail for a while.
JUST_RECOVERED, DOWN_AGAIN_AFTER = 60.0, 2.0


class Outage(NamedTuple):
    """The columns of these names in a provider's row, with times in seconds."""

    failing_since: float | None = None
    last_failure_at: float | None = None
    probe_at: float | None = None  # When the next probe may go. It is set only while the provider is down.
    recovered_at: float | None = None  # When it last stopped failing.
    outage_ended_at: float | None = None  # When it last answered a pull that had failed, so that was no broken URL.
    failures: int = 0

    @classmethod
    def of(cls, row: Any) -> Self:
        times = (row.failing_since, row.last_failure_at, row.probe_at, row.recovered_at, row.outage_ended_at)
        return cls._make([*(moment and moment.timestamp() for moment in times), row.failures])

    def columns(self) -> bulk.Values:
        times = {name: seconds and clock.at(seconds) for name, seconds in self._asdict().items() if name != "failures"}
        return times | {"failures": self.failures}

    def is_down(self, now: float) -> bool:
        return self.probe_at is not None and not self._has_lasted_too_long(now)

    def after_probe(self, now: float) -> Self:
        interval = wait_since(self.failing_since or now, now) / 2
        return self._replace(probe_at=now + interval, failures=self.failures + 1)

    def explains_failure_of(self, job: ClaimedJob, now: float) -> bool:
        """Say whether to put a pull's failure down to an outage, though the provider does not count as down."""
        waited_too_long = job.outage_at is not None and now - job.outage_at >= LONGEST_OUTAGE
        return not (waited_too_long or self._has_lasted_too_long(now) or self._has_answered_since_failure_of(job))

    def _has_answered_since_failure_of(self, job: ClaimedJob) -> bool:
        return job.outage_at is not None and (self.failing_since is None or (self.recovered_at or 0) >= job.outage_at)

    def _has_lasted_too_long(self, now: float) -> bool:
        return self._is_failing(now) and now - (self.failing_since or now) >= LONGEST_OUTAGE

    def _is_failing(self, now: float) -> bool:
        return self.failing_since is not None and now - (self.last_failure_at or 0) < FORGOTTEN_AFTER

    def is_first_failure_of(self, job: ClaimedJob) -> bool:
        """Say whether this is the pull's first failure in the present outage."""
        return job.outage_at is None or (self.outage_ended_at or 0) >= job.outage_at

    def after_failure(self, job: ClaimedJob, at: float) -> Self:
        is_first = self.is_first_failure_of(job)
        if self.probe_at is None and not is_first and self.recovered_at and self._has_answered_since_failure_of(job):
            return self  # This pull fails while others succeed, which says nothing about the provider.
        outage = self if self._is_failing(at) else self._replace(failing_since=at, probe_at=None, failures=0)
        if outage.probe_at is not None:
            return outage._replace(last_failure_at=at)
        outage = outage._replace(last_failure_at=at, failures=outage.failures + is_first)
        failing_for = at - (outage.failing_since or at)
        too_soon = at - (outage.recovered_at or 0) < JUST_RECOVERED and failing_for < DOWN_AGAIN_AFTER
        return outage.after_probe(at) if outage.failures >= DOWN_AFTER_PULLS and not too_soon else outage

    def after_answer(self, job: ClaimedJob, sent_at: float) -> Self:
        outage = self if job.outage_at is None else self._replace(outage_ended_at=sent_at)
        # An answer to a request that was sent before the first failure says nothing about the time since.
        if self.failing_since is None or sent_at < self.failing_since:
            return outage
        return outage._replace(failing_since=None, probe_at=None, failures=0, recovered_at=sent_at)


NO_OUTAGE = Outage()


def wait_since(first_failure: float, now: float) -> float:
    """Return how long to wait in an outage: as long as it has lasted, so that the waits double."""
    return min(max(now - first_failure, 1), LONGEST_WAIT)


def arrival_of(result: Result) -> float:
    """Return when a result came from the network, to the microsecond that a column can hold."""
    return round(clock.from_monotonic(result.arrived_at), 6)


def departure_of(result: Result) -> float:
    return max(arrival_of(result) - (result.elapsed or 0), result.attempt.claimed_at)


def after_all(outage: Outage, results: list[Result]) -> Outage:
    for result in sorted(results, key=arrival_of):
        if result.decision.provider_failed:
            outage = outage.after_failure(result.attempt.job, arrival_of(result))
        elif result.http_status and result.http_status < 500:
            outage = outage.after_answer(result.attempt.job, departure_of(result))
    return outage
