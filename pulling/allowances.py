"""What responses have said is left of a provider's limits. No database is involved."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Self

MOST_KEPT = 50
# After this long with nothing claimed, every worker has told what its responses said.
ALL_TOLD_AFTER = 0.25
# A provider that rounds its reset time down, to a whole second, refuses a request that comes at that time.
ROUNDING = 1.0
RECENT = 1.0


class Report(NamedTuple):
    """What one response says about one limit."""

    name: str
    remaining: float
    resets_in: float
    size: float = 0  # Of the whole limit, if the response says.
    is_for_some_feeds: bool = False  # It names a resource or a bucket, which other feeds may not draw on.


class Allowance(NamedTuple):
    """The latest that is known about one limit. Times are seconds on the engine's clock."""

    remaining: float
    resets_at: float
    size: float
    seen_at: float
    feeds: Sequence[str]  # Those that have drawn on it, or none if it is for all.
    margin: float = 0  # Added to each reset time.
    # A pull can end, and so stop counting as in flight, a moment before its response's report is stored. So each claim
    # also writes down what it left, and the claims that follow closely take no more than that.
    claimed_at: float = 0
    left_by_claim: float = 0

    def has_reset(self, now: float) -> bool:
        return now >= self.resets_at

    def is_recent(self, now: float) -> bool:
        """A recent count holds even after its reset, which only adds to it, and may come within milliseconds."""
        return now < self.seen_at + RECENT

    def left(self, now: float, if_nothing_untold: float) -> float:
        return self.left_by_claim if now < self.claimed_at + ALL_TOLD_AFTER else if_nothing_untold

    def after(self, report: Report, feed: str, sent_at: float, arrived_at: float, *, refused: bool) -> Self:
        feeds = sorted({*self.feeds, feed}) if report.is_for_some_feeds else []
        its_reset = arrived_at + report.resets_in + self.margin
        has_reset = self.has_reset(arrived_at) or _is_of_a_later_window(arrived_at, its_reset, self.resets_at)
        # Of responses that overlap within one window, the last has least left.
        is_outdated = report.remaining >= self.remaining or _is_of_a_later_window(
            self.seen_at, self.resets_at, its_reset
        )
        if is_outdated and not (has_reset or sent_at >= self.seen_at):
            return self._replace(feeds=feeds)
        came_too_soon = refused and report.remaining < 1 and 0 <= sent_at - self.resets_at < ROUNDING
        margin = ROUNDING if came_too_soon else self.margin
        size = report.size or max(self.size, report.remaining + 1)
        resets_at = round(arrived_at + report.resets_in + margin, 6)
        latest = type(self)(report.remaining, resets_at, size, arrived_at, feeds, margin)
        is_refilled = has_reset or report.remaining > self.remaining
        return latest if is_refilled else latest._replace(claimed_at=self.claimed_at, left_by_claim=self.left_by_claim)


def _is_of_a_later_window(seen_at: float, resets_at: float, other_reset: float) -> bool:
    """Say whether a count is from after another one's reset, which is known only to within the rounding."""
    return other_reset < seen_at + ROUNDING and resets_at > other_reset + ROUNDING


Allowances = dict[str, Allowance]
# Stands for the feeds whose responses name no resource where others' do, so that they are known to draw on none.
NO_RESOURCE = Report("no resource", 1e15, 86_400, is_for_some_feeds=True)
_UNKNOWN = Allowance(0, 0, 0, 0, ())


def from_json(stored: Mapping[str, Any] | None) -> Allowances:
    return {name: Allowance(*values) for name, values in (stored or {}).items()}


def to_json(allowances: Allowances) -> dict[str, Any] | None:
    latest = sorted(allowances.items(), key=lambda pair: pair[1].seen_at)[-MOST_KEPT:]
    return {name: [*allowance] for name, allowance in latest} or None


def note_answer(
    allowances: Allowances, reports: Sequence[Report], feed: str, sent_at: float, arrived_at: float, *, refused: bool
) -> None:
    """Take in what a response said. A limit that has reset, and that it does not mention, is forgotten."""
    is_new = not any(feed in each.feeds for each in allowances.values())
    if (
        is_new
        and any(each.feeds for each in allowances.values())
        and not any(each.is_for_some_feeds for each in reports)
    ):
        reports = [*reports, NO_RESOURCE]
    for name in allowances.keys() - {report.name for report in reports}:
        if allowances[name].has_reset(sent_at) and feed in (allowances[name].feeds or [feed]):
            del allowances[name]
    for report in reports:
        known = allowances.get(report.name, _UNKNOWN)
        allowances[report.name] = known.after(report, feed, sent_at, arrived_at, refused=refused)
