from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, ClassVar

from django.db import IntegrityError, models
from django.db.transaction import atomic

from pulling.accounts import NEEDS_ACCOUNTS
from pulling.echoes import response_from_json
from pulling.request import Request
from scheduled_actions.batches import joining
from scheduled_actions.engine import (
    Ending,
    ExactCharField,
    ExactJSONField,
    Job,
    PrimaryQuerySet,
    Ref,
    Row,
    SparseIndex,
    clock,
    code_paths,
    queue,
    storable,
)

LANE = "polls"
REF = "poll"
REQUEST_REF = "pollrequest"  # Of the pull that a poll has queued.
FEED = "feed:"
STEPS = ("source", "until_true", "then", "on_failure")


_calling_back: ContextVar[int | None] = ContextVar("calling_back", default=None)


def ended_as(status: str) -> dict[str, Any]:
    """Return the changes that end a poll now."""
    return {"status": status, "ended_at": clock.now(), "live_key": None, "next_poll_at": None}


def _add_job(code: str, ref: str) -> None:
    joining.join(lambda key: queue.enqueue(LANE, [{"code": code, "ref": ref}], batch=key))


class PollStateQuerySet(PrimaryQuerySet["PollState"]):
    def start(self, plan: dict[str, Any], timeout: float | None, key: str | None) -> "PollState":
        """Do the work of `Poll.execute`."""
        source, now = plan["source"], clock.time()
        functions = [plan[step].get("function") for step in STEPS if step in plan]
        feed, account = FEED + source["feed"] if "feed" in source else None, source.get("account")
        code = code_paths.needing(feed, *functions, plan["retry"]["when"], account and NEEDS_ACCOUNTS)
        while True:
            if key is not None and (going := self.filter(live_key=key).first()):
                if going.pk != _calling_back.get():
                    return going
                self.filter(pk=going.pk).update(live_key=None)
            try:
                with atomic():
                    state = self.create(
                        name=source.get("feed") or source["function"],
                        account=account,
                        plan=plan,
                        key=key or "",
                        live_key=key,
                        started_at=clock.at(now),
                        next_poll_at=clock.at(now),
                        timeout_at=None if timeout is None else clock.at(now + timeout),
                    )
                    _add_job(code, state.job_ref)
                    return state
            except IntegrityError:
                # A locking read sees the rival's row even where this transaction's snapshot is older.
                with atomic():
                    if going := self.filter(live_key=key).locked().first():
                        return going
                if key is None:
                    raise

    def going(self) -> "PollStateQuerySet":
        return self.filter(status=PollState.Status.POLLING)

    def cancel(self) -> int:
        """Cancel those that are going, but for one whose callback this is: that has ended, as far as it can see."""
        ids = list(self.going().exclude(pk=_calling_back.get() or 0).values_list("pk", flat=True))
        with atomic():
            count = queue.cancel_refs([str(Ref(REF, pk)) for pk in ids])
            for first in range(0, len(ids), queue.BATCH):  # One that is still stopping no longer answers to its id.
                PollState.objects.filter(pk__in=ids[first : first + queue.BATCH]).exclude(live_key=None).update(
                    live_key=None
                )
        return count

    def poll_now(self) -> int:
        """Skip the present wait of those that are between polls."""
        return sum(state.poll_now() for state in self.going().only("pk"))


class PollState(Row):
    """A poll, from its start to its end."""

    class Status(models.TextChoices):
        POLLING = "polling"
        SUCCEEDED = "succeeded"
        TIMED_OUT = "timed_out", "Timed out"
        FAILED = "failed"
        CANCELLED = "cancelled"

    class Stage(models.TextChoices):
        WAITING = "waiting", "Between polls"
        REQUESTED = "requested", "Waiting for its request"
        ANSWERED = "answered", "Has an answer to judge"
        SATISFIED = "satisfied", "Running its callback"

    name = ExactCharField(max_length=storable.PATH_LENGTH, help_text="The function or the feed that is polled.")
    key = ExactCharField(
        max_length=storable.NAME_LENGTH, default="", db_index=True, help_text="The `id` given to `execute`."
    )
    account = ExactCharField(max_length=storable.NAME_LENGTH, null=True, db_index=True)
    live_key = ExactCharField(max_length=storable.NAME_LENGTH, null=True, unique=True)
    plan = ExactJSONField(help_text="Its functions, keywords and delays. It may hold secrets: mask it for show.")
    status = models.CharField(max_length=10, choices=Status, default=Status.POLLING.value, db_index=True)
    stage = models.CharField(max_length=10, choices=Stage, default=Stage.WAITING.value)
    iteration = models.BigIntegerField(default=0, help_text="The polls made so far.")
    errors = models.BigIntegerField(default=0, help_text="In a row.")
    error = models.TextField(default="")
    result = ExactJSONField(null=True, help_text="What satisfied the condition. Of a request, `Response.to_json()`.")
    started_at = models.DateTimeField()
    next_poll_at = models.DateTimeField(null=True)
    timeout_at = models.DateTimeField(null=True)
    ended_at = models.DateTimeField(null=True)

    objects: ClassVar[PollStateQuerySet] = PollStateQuerySet.as_manager()  # type: ignore[assignment]

    class Meta(Row.Meta):
        verbose_name = "poll"
        default_permissions = ("view",)
        permissions = [("cancel_pollstate", "Can cancel poll"), ("hasten_pollstate", "Can poll now")]
        indexes = [SparseIndex(fields=["ended_at"], name="paceline_poll_age")]

    def __str__(self) -> str:
        return f"Poll #{self.pk} of {self.name}"

    @property
    def job_ref(self) -> str:
        return str(Ref(REF, self.pk))

    def ending(self) -> Ending | None:
        if self.status == self.Status.POLLING:
            return None
        succeeded = self.status == self.Status.SUCCEEDED
        if "feed" in self.plan["source"]:
            present = (lambda: self.as_given(self.result)) if succeeded else None
            return Ending(succeeded, self.status, None, self.error, present)
        return Ending(succeeded, self.status, self.result, self.error)

    def as_given(self, result: Any) -> Any:
        """Return a stored result as user code gets it: of a request, the `Response`."""
        if "feed" not in self.plan["source"]:
            return result
        response = response_from_json(result)
        response.request = Request.from_stored(self.plan["source"]["request"])
        return response

    @contextmanager
    def seen_as_ended(self, changes: dict[str, Any]) -> Iterator[None]:
        """Show a callback the end that will be saved after it, and let it start the next poll under the same id."""
        vars(self).update(changes)
        token = _calling_back.set(self.pk)
        try:
            yield
        finally:
            _calling_back.reset(token)

    def cancel(self) -> bool:
        """End it without a callback. Return False if it had ended or was cancelled already."""
        cancelled = PollState.objects.filter(pk=self.pk).cancel() > 0
        self.refresh_from_db()
        return cancelled

    def poll_now(self) -> bool:
        with atomic():
            # The job's lock comes before the poll's, everywhere.
            job = Job.objects.filter(ref=self.job_ref, state=Job.State.WAITING)
            between = PollState.objects.filter(pk=self.pk, stage=self.Stage.WAITING)
            return bool(job.locked() and between.update(next_poll_at=clock.now()) and queue.bring_forward(job))
