"""Stores what results say about their providers and accounts: outages, pauses, allowances and refused credentials."""

import logging
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from logging_json import Logger
from pulling import allowances
from pulling.models import AccountState, ProviderState
from pulling.models.sending_state import as_cause
from pulling.provider import providers
from pulling.queues import account_in, provider_in
from pulling.running import outages, revocations
from pulling.running.account_locks import AccountsLocked, lock_accounts
from pulling.running.attempt import SUCCEEDED, Outcome, Result
from pulling.running.budget import COLUMNS
from pulling.running.outages import Outage
from scheduled_actions.engine import bulk, clock, db

log = Logger("pulling")


def record(results: Sequence[Result], failing: Collection[str], *, wait: bool) -> dict[str, Outage]:
    """Update the rows that these results bear on, and return their outages, by queue.

    `failing` names the providers that are known to be failing. Unless it may `wait`, it can raise `AccountsLocked`.
    """
    if not (failing or any(map(_is_news, results))):
        return {}
    by_queue = defaultdict(list)
    for result in results:
        by_queue[result.attempt.job.queue].append(result)
    news = {name: own for name, own in by_queue.items() if provider_in(name) in failing or any(map(_is_news, own))}
    if not news:
        return {}
    by_provider: defaultdict[str, list[Result]] = defaultdict(list)
    by_account = defaultdict(list)
    for name, own in news.items():
        if (provider := provider_in(name)) == name or provider in failing or any(map(_bears_on_provider, own)):
            by_provider[provider] += own
        for result in own:
            if (row_id := result.attempt.access.account_id) is not None:
                by_account[row_id].append(result)
    with db.transaction():
        names = {former: name for name in by_provider for former in providers.names(name)} | {n: n for n in by_provider}
        states = ProviderState.objects.filter(name__in=names).order_by("pk").locked()
        provider_rows: list[Any] = list(states.values_list(*COLUMNS, "name", named=True)) if names else []
        account_rows, busy = lock_accounts(by_account, wait=wait)
        if busy:
            raise AccountsLocked(busy)
        accounts = [_of_account(row, by_account[row.id]) for row in account_rows]
        began_failing = {update.queue for update in accounts if update.began_failing}
        own_updates = [
            _of_provider(row, names[row.name], by_provider[names[row.name]], began_failing) for row in provider_rows
        ]
        for model, updates in ((ProviderState, own_updates), (AccountState, accounts)):
            bulk.update(model, [{"id": update.row.id} | update.changes for update in updates])
    for update in (*own_updates, *accounts):
        update.log()
    return {update.queue: update.outage for update in (*own_updates, *accounts)}


def _is_news(result: Result) -> bool:
    attempt = result.attempt
    is_unusual = result.decision is not SUCCEEDED or attempt.job.outage_at is not None
    return is_unusual or bool(result.reports) or attempt.access.wants_answers


def _fresh(results: list[Result]) -> list[Result]:
    return [result for result in results if not result.attempt.was_stored]


def _bears_on_provider(result: Result) -> bool:
    return result.decision.provider_failed or result.decision.everyone


def _of_account(row: Any, results: list[Result]) -> "_Update":
    update = _Update(row, results[0].attempt.job.queue)
    results = [result for result in results if result.attempt.access.base_url == row.base_url]
    update.note_health(results)
    update.note_pauses([result for result in results if not result.decision.everyone])
    update.note_answers(results)
    if not row.answered and any(result.http_status for result in results):
        update.changes["answered"] = True
    return update


def _of_provider(row: Any, name: str, results: list[Result], began_failing: set[str]) -> "_Update":
    update, own = _Update(row, row.name), [result for result in results if result.attempt.job.queue == name]
    update.note_pauses(own + [result for result in results if result.decision.everyone])
    if row.name != name:  # A cluster with older code reads only the row of the provider's former name.
        return update
    # An account counts once towards the provider's outage, so that no single one can hold up the others.
    of_accounts = [each for each in results if each.attempt.job.queue != name and not each.attempt.access.base_url]
    failures = {
        each.attempt.job.queue: each
        for each in of_accounts
        if each.decision.provider_failed and (each.attempt.job.queue in began_failing or each.attempt.access.is_probe)
    }
    update.note_health([*own, *failures.values(), *(each for each in of_accounts if not each.decision.provider_failed)])
    update.note_answers(own)
    return update


class _Update:
    """The changes to the locked row of one provider or account."""

    def __init__(self, row: Any, queue: str) -> None:
        self.row, self.queue, self.outage = row, queue, Outage.of(row)
        self.changes: bulk.Values = {}

    @property
    def began_failing(self) -> bool:
        return self.outage.failing_since not in (None, Outage.of(self.row).failing_since)

    def note_health(self, results: list[Result]) -> None:
        results = _fresh(results)
        if (after := outages.after_all(self.outage, results)) != self.outage:
            self.outage = after
            self.changes |= after.columns()
        if errors := [result.error for result in results if result.decision.provider_failed]:
            self.changes["last_failure"] = as_cause(errors[-1])

    def note_pauses(self, results: list[Result]) -> None:
        longest = max(results, key=lambda result: result.decision.pause, default=None)
        if longest and longest.decision.pause:
            until = clock.at(clock.time() + longest.decision.pause)
            if not self.row.paused_until or until > self.row.paused_until:
                self.changes |= {"paused_until": until, "pause_reason": as_cause(longest.error)}

    def note_answers(self, results: list[Result]) -> None:
        known, fresh = allowances.from_json(self.row.allowances), _fresh(results)
        if known or any(result.reports for result in fresh):
            for result in sorted(fresh, key=outages.arrival_of):
                if result.reports or (result.http_status or 500) < 400:
                    times = outages.departure_of(result), outages.arrival_of(result)
                    refused = result.decision.outcome is Outcome.THROTTLED
                    allowances.note_answer(known, result.reports, result.attempt.job.code, *times, refused=refused)
            self.changes["allowances"] = allowances.to_json(known)
        if any(self._refuses_present_credentials(result) for result in results):
            self.changes |= {"credentials": "", "credentials_version": self.row.credentials_version + 1}
        if revoked := next((result.error for result in results if self._revokes_present_access(result)), None):
            self.changes |= revocations.disable(self.row, self.queue, revoked)

    def log(self) -> None:
        account, name = account_in(self.queue), provider_in(self.queue)
        kind, whose = ("provider", name) if account is None else ("account", f"An account of {name}")

        def write(action: str, text: str, *arguments: Any, level: int = logging.WARNING) -> None:
            log.event(f"{kind}.{action}", text, whose, *arguments, level=level, account=account)

        if self.outage.probe_at and not self.row.probe_at:
            write("down", "%s is down, and its pulls wait: %s", self.changes["last_failure"], level=logging.ERROR)
        elif self.row.probe_at and not self.outage.failing_since:
            write("recovered", "%s answers again")
        was_paused = self.row.paused_until and self.row.paused_until > clock.now()
        if (until := self.changes.get("paused_until")) and not was_paused:
            seconds = round(until.timestamp() - clock.time(), 1)
            write("paused", "%s is paused for %g s: %s", seconds, self.changes["pause_reason"])

    def _refuses_present_credentials(self, result: Result) -> bool:
        held = result.attempt.access.credentials
        is_present = held and held.version == self.row.credentials_version and clock.time() < held.expires_at
        return bool(is_present) and result.decision.outcome is Outcome.UNAUTHORIZED

    def _revokes_present_access(self, result: Result) -> bool:
        """Access may have been restored since credentials that have been replaced were sent."""
        held = result.attempt.access.credentials
        return result.decision.revoked and (not held or held.version == self.row.credentials_version)
