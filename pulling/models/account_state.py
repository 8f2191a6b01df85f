from collections.abc import Collection, Mapping
from operator import attrgetter
from typing import Any, Self

from django.db import models
from django.db.transaction import atomic

from pulling import turns
from pulling.feed import feeds, feeds_of
from pulling.models.poll_state import PollState
from pulling.models.pull import Pull, replay_key
from pulling.models.scheduled_pull import ScheduledPull
from pulling.models.sending_state import SendingState, SendingStateQuerySet
from pulling.models.stored_response import KeptResponse, StoredResponse
from pulling.models.validator import Validator
from pulling.provider import Provider, clean_base_url, providers
from pulling.queueing import handler_call
from pulling.queues import LANES, REPLAY_LANE, RESPONSE_LANE, queue_of
from pulling.transport import addresses
from scheduled_actions.engine import ExactCharField, ExactJSONField, Job, JobQuerySet, bulk, db, limits, queue, storable

MOST_LIMITS = 10
# Another server has said nothing yet, and has had no outage.
_NEW_SERVER = {"allowances": None, "answered": False, "failing_since": None, "probe_at": None, "failures": 0}


@db.built_once()
def _with_key(names: list[str], key: str) -> Any:
    return AccountState.objects.filter(provider__in=names, key=key)


class AccountStateQuerySet(SendingStateQuerySet["AccountState"]):
    def of(self, provider: str, keys: Collection[str]) -> Self:
        """Keep these accounts of a provider. A row stays under the name that its provider had when it was made."""
        return self.filter(provider__in=providers.names(provider), key__in=keys)

    def find(self, provider: str, key: str) -> "AccountState | None":
        return min(_with_key(providers.names(provider), key), key=attrgetter("pk"), default=None)

    def at_own_addresses(self, provider: str) -> Self:
        return self.filter(provider__in=providers.names(provider)).exclude(base_url="")

    def provide(self, provider: str, keys: Collection[str]) -> None:
        """Make the rows that are missing."""
        missing = set(keys) - set(self.of(provider, keys).values_list("key", flat=True))
        self.bulk_create([AccountState(provider=provider, key=key) for key in sorted(missing)], ignore_conflicts=True)

    def configure(self, provider: type[Provider], key: str, settings: Mapping[str, Any]) -> None:
        """Do the work of `Account.configure`."""
        changes = _checked(provider, settings)
        with atomic():
            self.provide(provider.dotted_path, [key])
            rows = self.of(provider.dotted_path, [key])
            for row in rows.locked():
                if changes.get("base_url", row.base_url) != row.base_url:
                    changes |= _NEW_SERVER
                    row._own_row().forget_credentials()
                    row.forget_server()
            rows._open_up(**changes)

    def remove(self) -> int:
        with atomic():
            rows = list(self.order_by("pk").locked())
            for row in rows:
                row.discard_work()
                row.delete_kept_responses()
                row.forget_server()
            return bulk.delete(AccountState.objects.filter(pk__in=[row.pk for row in rows]))

    def _wake(self) -> None:
        turns.add({name: turns.AT_ONCE for row in self.only("provider", "key") for name in row.queues})


class AccountState(SendingState):
    """The state of one account. The row is made by its first pull, or when it is configured, paused or disabled."""

    provider = ExactCharField(max_length=storable.PATH_LENGTH)
    key = ExactCharField("account", max_length=storable.NAME_LENGTH)
    base_url = models.TextField(default="", help_text="Empty for the provider's. It may hold a secret: mask it.")
    rate = ExactJSONField(null=True, help_text="A list of limits, or null for the provider's `account_rate`.")
    answered = models.BooleanField(default=False, help_text="Until a request is answered, only a few are sent.")

    objects = AccountStateQuerySet.as_manager()  # type: ignore[misc]

    class Meta(SendingState.Meta):
        verbose_name = "account"
        default_permissions = ("view",)
        permissions = [
            ("toggle_accountstate", "Can enable, disable and resume account"),
            ("forget_accountstate", "Can forget account's credentials"),
            ("remove_accountstate", "Can remove account"),
        ]
        constraints = [models.UniqueConstraint(fields=["key", "provider"], name="paceline_account_key")]

    def __str__(self) -> str:
        return f"{self.key} at {self.provider}"

    @property
    def queues(self) -> list[str]:
        """The names of its queue, under the provider's present name and its former ones."""
        return [queue_of(name, self.key) for name in providers.names(providers.present_name(self.provider))]

    @property
    def feed_names(self) -> list[str]:
        """The present and former names of its provider's feeds."""
        return [name for path in feeds_of(providers.find(self.provider)) for name in feeds.names(path)]

    def forget_server(self) -> None:
        """Delete what holds only for the account's present server."""
        from pulling.syncs import forgetting

        bulk.delete(Validator.objects.filter(account_id=self.pk))
        forgetting.forget_bookmarks(self.key, self.feed_names)

    def discard_work(self) -> None:
        """End all of the account's work."""
        from pulling.syncs import forgetting

        call = handler_call.get()  # A handler that lost its own claim would be rolled back, and this with it.
        jobs = Job.objects.filter(state__in=Job.State.values, lane__in=LANES, queue__in=self.queues)
        jobs = jobs.exclude(pk__in=[job.id for job in call.jobs] if call else [])
        self._cancel_schedules_and_polls()
        forgetting.forget_account(self.key, self.feed_names)
        # A backlog takes long, and a worker would wait for as long as the pulls that it has claimed were locked.
        self._discard(jobs.exclude(state=Job.State.RUNNING))
        # Each kind can ask for the other, so whatever committed meanwhile may have added more.
        while self._cancel_schedules_and_polls() + self._discard(jobs) + self._cancel_schedules_and_polls():
            pass
        forgetting.forget_account(self.key, self.feed_names)  # The runs that such handlers asked for.
        # Only workers delete turns, so that no claim waits for this transaction. This one has them drop the rest.
        turns.add(dict.fromkeys(self.queues, turns.AT_ONCE))

    def delete_kept_responses(self) -> None:
        """Call it after `discard_work`, when no other pull of the account can still end."""
        replays = Job.objects.by_key().filter(key__in=map(replay_key, self.queues), lane=REPLAY_LANE)
        if (call := handler_call.get()) and call.attempt.job.queue in self.queues:
            call.removed_its_account, replays = True, replays.exclude(pk__in=[job.id for job in call.jobs])
        queue.discard_all(replays)
        bulk.delete(KeptResponse.objects.filter(account_queue__in=self.queues))
        kept = Pull.objects.filter(account=self.key, feed__in=self.feed_names, kept_until__isnull=False)
        kept.update(kept_until=None)

    def _cancel_schedules_and_polls(self) -> int:
        schedules = ScheduledPull.objects.filter(account=self.key, feed__in=self.feed_names).cancel()
        return schedules + PollState.objects.filter(account=self.key, name__in=self.feed_names).cancel()

    def _discard(self, jobs: JobQuerySet) -> int:
        answered = list(jobs.filter(lane=RESPONSE_LANE).values_list("pk", flat=True))
        count = queue.discard_all(jobs)
        bulk.delete(StoredResponse.objects.filter(job_id__in=answered))
        return count


def _checked(provider: type[Provider], settings: Mapping[str, Any]) -> dict[str, Any]:
    if unknown := settings.keys() - {"base_url", "rate"}:
        raise ValueError(f"configure takes base_url and rate, not {', '.join(sorted(unknown))}.")
    changes: dict[str, Any] = {}
    if "rate" in settings:
        changes["rate"] = [limit.text for limit in limits.parse(settings["rate"])] or None
        if len(changes["rate"] or ()) > MOST_LIMITS:
            raise ValueError(f"rate has too many limits; the most is {MOST_LIMITS}.")
    if "base_url" in settings:
        url = "" if settings["base_url"] is None else clean_base_url(settings["base_url"])
        if url and addresses.is_private_url(url) and not provider.is_private():
            raise ValueError("base_url must be a public address, not a loopback, private or link-local one.")
        changes["base_url"] = url
    return changes
