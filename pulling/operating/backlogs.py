"""Says why pulls, polls and runs are late, or are bound to be."""

from datetime import datetime
from functools import cached_property

from django.db.models import Q

from pulling.models import AccountState, PollState, ProviderState, QueuedPull, SyncRun
from pulling.models.poll_state import LANE as POLL_LANE
from pulling.models.sync_run import LANE as SYNC_LANE
from pulling.operating import accounts
from pulling.operating.feeds import FeedReport
from pulling.operating.providers import Usage
from pulling.provider import providers
from pulling.queues import ACCOUNT_LANE, LANE, LANES, RESPONSE_LANE, queue_of, turn_queue_of
from scheduled_actions.conf import conf
from scheduled_actions.models import Job
from scheduled_actions.monitoring.engine import overdue, why_unserved
from scheduled_actions.monitoring.health import MOST_OF_A_KIND, Load, Problem, Report, and_more
from scheduled_actions.operating import words


class Backlogs:
    def __init__(self, report: Report, feeds: list[FeedReport], usages: dict[str, Usage]) -> None:
        self.report, self.feeds, self.usages = report, feeds, usages

    @cached_property
    def last_ends(self) -> dict[str, datetime]:
        """When a pull of each provider last ended."""
        ends = [
            (moment, feed.queue)
            for feed in self.feeds
            for moment in (feed.statistics.last_success_at, feed.statistics.last_failure_at)
            if moment and feed.queue
        ]
        return {queue: moment for moment, queue in sorted(ends)}

    def explain(self, load: Load) -> Problem | None:
        if load.lane == SYNC_LANE:
            return overdue(load, why_unserved(self.report.live, load.lane), SyncRun, status="queued")
        if load.lane == POLL_LANE:
            return overdue(load, why_unserved(self.report.live, load.lane), PollState, status="polling")
        if load.lane == RESPONSE_LANE:
            why = f"Their responses are stored, and wait for their handlers. {why_unserved(self.report.live)}"
            return overdue(load, why, QueuedPull, provider=load.queue, state="answered")
        if load.lane not in LANES:
            return None
        usage = self._usage_of(load)
        closure = usage and usage.closure(for_accounts=load.lane == ACCOUNT_LANE)
        if usage and (cause := closure or (self.report.serving and self._restraint(usage, load))):
            return self._backlog(load, str(cause))
        return overdue(load, why_unserved(self.report.live), QueuedPull, provider=load.queue)

    def out_of_quota(self) -> list[Problem]:
        """Name the pulls that are not late yet, and are bound to be. `explain` is asked about those that are."""
        found = []
        for load in self.report.loads:
            is_late = load.oldest and load.oldest < self.report.overdue_before
            usage = self._usage_of(load)
            is_limited = usage and (usage.quotas() or usage.allowances()) and not usage.closure()
            if usage and is_limited and load.ready and load.lane in (LANE, ACCOUNT_LANE) and not is_late:
                pull = self._next_pull(load, self.report.now)
                if (pull or load.lane == ACCOUNT_LANE) and (cause := usage.shortfall(pull, lasting=conf().OVERDUE)):
                    found.append(self._backlog(load, cause))
        return and_more(found[:MOST_OF_A_KIND], len(found), "spent quota", ProviderState)

    def accounts_out_of_quota(self) -> list[Problem]:
        found = [
            Problem(
                "backlog",
                f"{words.counted(count, 'pull')} held back by the account {row.key} of {words.short(row.provider)}",
                cause,
                model=AccountState,
                pk=row.pk,
            )
            for load in self.report.loads
            if load.lane == ACCOUNT_LANE and load.ready
            for row, count, cause in accounts.out_of_quota(load.queue)
        ]
        return and_more(found[:MOST_OF_A_KIND], len(found), "spent quota", AccountState)

    def _usage_of(self, load: Load) -> Usage | None:
        return self.usages.get(providers.present_name(load.queue))

    def _backlog(self, load: Load, cause: str) -> Problem:
        title = f"{words.counted(load.ready, 'pull')} held back by {words.short(load.queue)}"
        title += f", the oldest for {words.since(load.oldest)}" if load.oldest else ""
        return Problem("backlog", title, cause, model=QueuedPull, filters={"provider": load.queue})

    def _restraint(self, usage: Usage, load: Load) -> str | None:
        if (resumed := usage.row.paused_until) and resumed > self.report.overdue_before:
            return f"Its pause ended {words.relative(resumed)}."
        running = sum(each.running for each in self.report.loads if each.lane in LANES and each.queue == load.queue)
        pull = self._next_pull(load, self.report.overdue_before)
        return usage.restraint(pull, running, self.last_ends.get(str(usage.row)))

    def _next_pull(self, load: Load, due_by: datetime) -> QueuedPull | None:
        late, order = Q(state=Job.State.READY, lane=LANE, due_at__lte=due_by), ("priority", "pk")
        if load.lane == LANE:
            return QueuedPull.objects.filter(late, queue=load.queue).order_by(*order).first()
        turn = Job.objects.filter(late, queue=turn_queue_of(load.queue)).order_by(*order).first()
        held = QueuedPull.objects.filter(state=Job.State.HELD, lane=ACCOUNT_LANE).order_by(*order)
        return held.filter(queue=queue_of(load.queue, turn.payload)).first() if turn else None
