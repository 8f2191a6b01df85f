"""Calls `credentials()` on threads of its own, so that a slow login holds up no other provider or account.

A claim starts a login by claiming one of the account's turns, and starts none while a turn is claimed. So logins take
place one at a time over all clusters, and the engine frees the turn of a worker that has died, like any other job.
"""

import logging
import math
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from logging_json import Logger
from pulling import credentials, turns
from pulling.errors import LoginFailed, Revoked
from pulling.models import AccountState, ProviderState
from pulling.models.sending_state import NO_CREDENTIALS, as_cause
from pulling.provider import Provider
from pulling.queues import LANE, account_in
from pulling.running import outages, revocations
from pulling.running.access import SHORTEST_TTL, HeldCredentials
from pulling.running.account_locks import lock_accounts
from pulling.running.budget import lock_providers
from pulling.running.credentials import CredentialCache, decrypt, encrypt
from scheduled_actions.conf import conf
from scheduled_actions.durations import to_seconds
from scheduled_actions.engine import (
    USER_ERRORS,
    ClaimedJob,
    Shift,
    bulk,
    call,
    clock,
    db,
    failures,
    in_own_context,
    job_scope,
    queue,
    report_failure,
)

log = Logger("pulling")
MOST_CLAIMED = 256
MOST_THREADS = 32  # Each may use a database connection.
STALLED = 0.01  # A further thread starts when no login has begun for this long.


@dataclass(eq=False)
class Login:
    turn: ClaimedJob
    queue: str
    provider: type[Provider]
    own_base_url: str
    row: Any  # As the claim read it.
    begun_at: float = math.inf  # By `clock.monotonic`.
    outcome: HeldCredentials | BaseException | None = None  # It stays None if the worker leaves before it has begun.
    is_to_be_shared: bool = False
    is_overdue: bool = False

    @property
    def base_url(self) -> str:
        return self.own_base_url or self.provider.base_url

    def run(self) -> HeldCredentials:
        """Run the site's code."""
        provider, version = (
            self.provider._acting_for(account_in(self.queue), self.own_base_url),
            self.row.credentials_version,
        )
        if shared := decrypt(self.row.credentials, self.base_url, clock.time()):  # Only `auth` is lacking.
            return HeldCredentials(credentials.bind(shared.given, self.base_url, provider.auth), version, *shared[1:])
        asked_at = clock.time()  # The provider may begin a token's life long before the call returns.
        given = call(provider.credentials)
        bound, now = credentials.bind(given, self.base_url, provider.auth), clock.time()
        if given is None or given.ttl is None:
            return HeldCredentials(bound, version, now, math.inf)
        ttl, self.is_to_be_shared = to_seconds(given.ttl, "ttl", allow_zero=False), True
        return HeldCredentials(bound, version + 1, now, max(asked_at + ttl, now + SHORTEST_TTL))


class Logins:
    """The logins that a worker has claimed. Only its database thread calls this."""

    def __init__(self, in_background: Callable[[Callable[[], None]], None]) -> None:
        self.cache = CredentialCache()
        self._in_background = in_background
        self._claimed: set[Login] = set()
        # The login threads take from the first, and add to the second.
        self._waiting: deque[Login] = deque()
        self._ended: deque[Login] = deque()
        self._threads: set[object] = set()
        self._began_at = 0.0

    def __bool__(self) -> bool:
        return bool(self._claimed)

    @property
    def room(self) -> int:
        return MOST_CLAIMED - len(self._claimed)

    def add(self, logins: Sequence[Login]) -> None:
        self._claimed.update(logins)
        self._waiting.extend(logins)

    def advance(self, shift: Shift, *, leaving: bool, has_pulls: bool) -> list[Login]:
        """Begin the logins that may begin, store the outcomes of those that have ended, and return these."""
        if leaving:
            self._ended.extend(iter(self._next, None))
        self._add_thread(shift.wake)
        overdue_since = clock.monotonic() - conf().HANDLER_TIMEOUT / 2
        for login in self._claimed:
            if login.begun_at < overdue_since and login.outcome is None:
                login.outcome, login.is_overdue = TimeoutError("It has not returned."), True
                shift.retire_worker()  # Nothing else can end that thread.
        # An overdue login is still running, so it keeps its turn until it returns or the worker is about to end.
        if not has_pulls and all(login.is_overdue for login in self._claimed):
            self._ended.extend(self._claimed)
        ended = [self._ended.popleft() for _ in range(len(self._ended))]
        if ended := [login for login in dict.fromkeys(ended) if login in self._claimed]:
            stored = shift.retry_until_connected(partial(self._store, ended))
            self._ended.extend([login for login in ended if login not in stored])
            ended = stored
            self._claimed.difference_update(ended)
        if ended:
            shift.note_progress()
        for login in ended:
            if isinstance(error := login.outcome, BaseException) and not isinstance(error, Revoked):
                with _scope(login):
                    text, name = "%s has no credentials", login.provider.dotted_path
                    in_own_context(report_failure, name, error)
                    log.event("credentials.failed", text, name, level=logging.ERROR, exc_info=error)
                shift.report_error(error)
        return ended

    def _add_thread(self, wake: Callable[[], None]) -> None:
        is_stalled = not self._threads or clock.monotonic() > self._began_at + STALLED
        if self._waiting and is_stalled and len(self._threads) < MOST_THREADS:
            self._threads.add(thread := object())
            self._began_at = clock.monotonic()
            try:
                self._in_background(partial(self._serve, thread, wake))
            except RuntimeError:  # The process may have no more threads just now.
                self._threads.discard(thread)

    def _next(self) -> Login | None:
        with suppress(IndexError):
            return self._waiting.popleft()
        return None

    def _serve(self, thread: object, wake: Callable[[], None]) -> None:
        while login := self._next():
            login.begun_at = self._began_at = clock.monotonic()
            outcome: HeldCredentials | BaseException
            try:
                with _scope(login):
                    outcome = in_own_context(login.run)
            except USER_ERRORS as error:
                outcome = error
            login.outcome = login.outcome or outcome
            self._ended.append(login)
            wake()
            if isinstance(outcome, BaseException):  # Its connection may be broken, and the next thread gets another.
                break
        self._threads.discard(thread)
        wake()

    def _store(self, logins: list[Login]) -> list[Login]:
        """Store outcomes, and return their logins. Those of accounts whose rows others have locked are left out.

        An outcome counts only if its turn is still ours, and the row's credentials have not been dropped since.
        """
        of_providers = {login.row.id for login in logins if account_in(login.queue) is None}
        of_accounts = {login.row.id for login in logins if account_in(login.queue) is not None}
        with db.transaction():
            providers = lock_providers(of_providers)
            accounts, busy = lock_accounts(of_accounts)
            logins = [login for login in logins if account_in(login.queue) is None or login.row.id not in busy]
            still_ours = queue.requeue_many([(each.turn, {"lane": LANE, "priority": turns.AT_ONCE}) for each in logins])
            for model, locked in ((ProviderState, providers), (AccountState, accounts)):
                rows = {row.id: row for row in locked}
                changes = [
                    {"id": row.id} | self._changes(login, row)
                    for login in logins
                    if (account_in(login.queue) is None) == (model is ProviderState)
                    and (row := rows.get(login.row.id))
                    and login.turn.id in still_ours
                    and row.credentials_version == login.row.credentials_version
                ]
                bulk.update(model, changes)
        return logins

    def _changes(self, login: Login, row: Any) -> bulk.Values:
        outcome, now = login.outcome, clock.time()
        if isinstance(outcome, Revoked):
            return revocations.disable(row, login.queue, outcome)
        if isinstance(outcome, BaseException):
            return self._after_failure(login, row, outcome, now)
        if outcome is None:
            return {}
        self.cache.keep(login.queue, row.id, outcome)
        if login.is_to_be_shared:
            stored = {"credentials": encrypt(outcome, login.base_url), "credentials_version": outcome.version}
            return NO_CREDENTIALS | stored
        return {"login_failing_since": None, "login_retry_at": None} if row.login_failing_since else {}

    def _after_failure(self, login: Login, row: Any, cause: BaseException, now: float) -> bulk.Values:
        error = LoginFailed(f"{login.provider.dotted_path}.credentials() failed with {type(cause).__name__}")
        error.__cause__ = cause
        tried_at = row.login_retry_at.timestamp() if row.login_retry_at else now
        is_new = not row.login_failing_since or now - tried_at > outages.FORGOTTEN_AFTER
        since = now if is_new else row.login_failing_since.timestamp()
        if now - since >= outages.LONGEST_OUTAGE and not failures.is_shortage(cause):
            self.cache.fail_pulls(login.queue, error, now)
        # A call that has not returned may go on until its worker has been replaced.
        retry_at = clock.at(now + (2 * conf().LEASE if login.is_overdue else outages.wait_since(since, now)))
        return {"login_failing_since": clock.at(since), "login_retry_at": retry_at, "last_failure": as_cause(error)}


def _scope(login: Login) -> Any:
    return job_scope(login.turn._replace(code=login.provider.dotted_path), account=account_in(login.queue))
