"""Makes the pulls that a handler asks of its own feed, with no delay, part of the schedule that its pull came from."""

from collections.abc import Sequence

from pulling.models import ScheduledPull
from pulling.models.schedule_ref import PAGE, REPEAT, ScheduleRef, chain_of
from pulling.queues import lane_of
from pulling.running.consumers import FollowUp, ResponseConsumer
from pulling.running.handler_call import HandlerCall
from scheduled_actions.engine import ClaimedJob, Job, Ref, bulk, queue


class ChainKeeper(ResponseConsumer):
    def prepare_follow_ups(self, call: HandlerCall, follow_ups: Sequence[FollowUp]) -> Sequence[FollowUp]:
        # Twins may have come from several schedules, or from none. Each gets a twin of the follow-up, so that
        # cancelling one schedule does not end the paging that another caller asked for.
        pages, repeats = (tuple({_follow_up_ref(job, role): 0 for job in call.attempt.jobs}) for role in (PAGE, REPEAT))

        def with_refs(follow_up: FollowUp) -> FollowUp:
            refs = repeats if follow_up.is_slowed else pages
            if follow_up.template["key"] is None:  # Its copies would not merge, and each would be sent.
                refs = (None,) if None in refs else refs[:1]
            return follow_up._replace(refs=refs)

        return [with_refs(each) if each.continues(call.attempt) else each for each in follow_ups]

    def record_follow_ups(self, call: HandlerCall, job_ids: Sequence[int]) -> None:
        refs = {job: ref for job in sorted(call.attempt.jobs) if (ref := ScheduleRef.parse(job.ref))}
        # A tick locks its schedule and then jobs, so this does too.
        for job in [job for job, ref in refs.items() if not ref.role]:
            _begin_chain(job)
        # Whoever cancels the schedule marks this job, and then looks for others. With the job locked until the commit,
        # either the mark is seen here, or that look comes late enough to find the follow-ups.
        for job in refs:
            if (held := queue.hold(job)) and held.cancelled:
                own = [_follow_up_ref(job, role) for role in (PAGE, REPEAT)]
                queue.cancel(Job.objects.filter(pk__in=job_ids, ref__in=own))


def _follow_up_ref(job: ClaimedJob, role: str) -> str | None:
    ref = ScheduleRef.parse(job.ref)
    return str(ref._replace(role=role, chain=ref.chain or chain_of(job.payload))) if ref else None


def _begin_chain(first_page: ClaimedJob) -> None:
    """Tell later ticks that this schedule has chains, and undo a tick that came before that was known."""
    unmarked = ScheduledPull.objects.filter(pk=Ref.parse(first_page.ref).id, has_chains=False)
    if unmarked.exists():  # On MySQL, even an update that matches nothing would wait for the row's lock.
        unmarked.update(has_chains=True)
    same = Job.objects.by_key().filter(ref=first_page.ref, key=first_page.key, payload=first_page.payload)
    same = same.filter(lane=lane_of(first_page.queue))
    if ids := list(same.exclude(plain_state=Job.State.RUNNING).locked(skip=True).values_list("pk", flat=True)):
        bulk.delete(Job.objects.filter(pk__in=ids))
