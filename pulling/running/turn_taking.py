"""Chooses the accounts that a claim takes pulls for, and then puts their turns back in line. See `pulling.turns`."""

import math
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from pulling import turns
from pulling.models import AccountState
from pulling.provider import Provider, providers
from pulling.queues import LANE, account_in, queue_of, turn_queue_of
from pulling.running.budget import COLUMNS, FEW, Budget, Rules
from pulling.running.credentials import CredentialCache
from pulling.running.logins import Login
from pulling.running.provider_limits import ProviderLimits
from pulling.running.rooms import Room, hold_on_all, hold_on_some, narrow
from pulling.running.shares import Share, count_in_flight
from pulling.running.states import Hold, State
from pulling.running.store import ANY_PRIORITY, NO_PRIORITY, Wanted, store
from scheduled_actions.engine import Claimant, Job, Retry, bulk, clock, db, lanes, queue, waking

MOST_ACCOUNTS = 500  # In one claim.
MOST_DELETED = 10_000  # Spare turns, in one claim.
LONGEST_TURN = 16  # In pulls, while others wait. A turn is longer than one pull only in a claim of many.
RESULTS_DUE = 1.0  # An account that waits for its requests to end is woken by them, or else after this long.
# For an account that could give nothing: its row or its pulls are locked, or wait for a twin or for missing code.
NOTHING_GIVEN = Retry(delay=0.05, max_delay=30)


class Turn(NamedTuple):
    priority: int
    id: int
    account: str  # Empty for the pulls that have no account.
    tries: int = 0  # How often in a row it has given nothing.


class TurnTaking:
    """Serves one claim of one provider, whose row is locked. So no other worker is taking these turns."""

    def __init__(self, limits: ProviderLimits, cache: CredentialCache, now: float) -> None:
        self.visited: dict[Share, Turn] = {}  # The accounts that were looked at.
        self.has_moved_turns = self.has_emptied_the_line = False
        self.at_providers_address: list[Room] = []  # For all accounts but those with a `base_url` of their own.
        self._limits, self._cache, self._now = limits, cache, now
        self._busy: set[str] = set()  # The queues that have pulls in flight.
        self._whole_line: set[int] = set()  # The ids of all ready turns, if all were read and nothing else waits.
        self._spare: list[int] = []  # The ids of turns to delete.
        self._has_peers = limits.paced

    def choose(self, own: Share, wanted: Wanted, passed_over: Collection[str], only: str | None) -> list[Share]:
        """Share out what is wanted among those whose turn it is, but for some queues; or give it all to `only` one."""
        # A claim from `only` one follows a claim that was handed back, whose pulls must not count as a peer's.
        self._has_peers &= only is None
        length = min(1 + wanted.pulls // 32, LONGEST_TURN)
        width = min(max(math.ceil(wanted.pulls / length), self._limits.turns_to_read), MOST_ACCOUNTS)
        line = self._read_line(wanted, width + 1, passed_over, only) if self._limits.has_turns else []
        own_may_send = self._limits.has_own_pulls and own.may_send
        own_may_send &= own.queue not in passed_over and only in (None, own.queue)
        if not line:
            self._limits.has_turns &= bool(passed_over or only or wanted.max_priority < ANY_PRIORITY)
            if own_may_send:
                own.want(wanted)
            return [own]
        is_whole = len(line) <= width
        if is_whole and not (passed_over or only or self._limits.has_own_pulls) and wanted.max_priority == ANY_PRIORITY:
            self._whole_line = {turn.id for turn in line}
        if own_may_send and self._limits.own_priority is not None:
            line = sorted([*line, Turn(self._limits.own_priority, self._limits.own_turn_after + 1, "")])
        first = {turn.account: turn for turn in reversed(line) if turn.priority == line[0].priority}
        # Several take only pulls of their turns' priority. One alone may go on to that of the next turn.
        later = next((turn.priority for turn in line if turn.priority > line[0].priority), None)
        if later is None:
            later = ANY_PRIORITY if is_whole else line[0].priority
        max_priority = min(later if len(first) == 1 else line[0].priority, wanted.max_priority)

        chosen, left, length = [], wanted.pulls, max(length, math.ceil(wanted.pulls / len(first)))
        for share in self._shares(own, sorted(first.values())):
            if share.may_send:
                share.want(wanted._replace(pulls=min(length, left), max_priority=max_priority))
                chosen.append(share)
                if not (left := left - share.wanted.pulls):
                    break
        self._limits.turns_to_read = 2 * width if left and not is_whole else len(self.visited)
        return chosen

    def put_back(self, own: Share, who: Claimant, most_logins: int) -> list[Login]:
        """Give each account that was looked at the one turn that it now needs. Return the logins that are to begin."""
        # A turn may be deleted only if the pulls that came with it are seen, so the turns are read first.
        unclaimed = _unclaimed_turns([turns.key_of(share.queue) for share in self.visited])
        self._spare += {each.id for each in unclaimed} - {turn.id for turn in self.visited.values()}
        best = store().best_held({share.queue: narrow(Wanted(1), share.rooms) for share in self.visited})
        needing = [
            share for share in (own, *self.visited) if share.needs_login and (share is own or share.queue in best)
        ]
        logging_in = self._logging_in(needing) if needing else set()
        starting = [share for share in needing if turns.key_of(share.queue) not in logging_in][:most_logins]

        changed, new = [], []
        for share, turn in self.visited.items():
            if share in starting:  # Its login claims this turn.
                continue
            is_disabled = share.hold and share.hold.state is State.DISABLED
            waits_for_login = share.needs_login and turns.key_of(share.queue) in logging_in
            if share.queue not in best or is_disabled or waits_for_login:
                self._spare.append(turn.id)
            elif share.jobs:  # It goes to the back of the line.
                self._spare.append(turn.id)
                values = self._next_turn(share, turn, *best[share.queue])
                new.append(turns.row_for(share.queue, values["priority"]) | values)
            else:
                values = self._next_turn(share, turn, *best[share.queue])
                if values["wake_at"] or values["priority"] != turn.priority:
                    changed.append({"id": turn.id} | values)
        self.has_moved_turns = bool(self._spare or changed or any(share in self.visited for share in starting))
        self.has_emptied_the_line = bool(self._whole_line) and not new and self._whole_line <= {*self._spare}
        bulk.delete_by_id(Job, self._spare)
        bulk.update(Job, changed)
        queue.enqueue(LANE, new)
        if any(values["wake_at"] for values in (*changed, *new)):
            waking.wake(waking.DISPATCHER)
        self._note_own_turn(own)
        return self._start_logins(starting, who)

    def _read_line(self, wanted: Wanted, count: int, passed_over: Collection[str], only: str | None) -> list[Turn]:
        keys = [turns.key_of(name) for name in passed_over], turns.key_of(only) if only else None
        rows = _line(turn_queue_of(self._limits.name), wanted.max_priority, *keys, most=1 << count.bit_length())
        line = [Turn._make(row) for row in rows[:count]]
        self._spare += [turn.id for turn in line if not turn.account]  # These are left from the provider's own logins.
        return [turn for turn in line if turn.account]

    def _shares(self, own: Share, line: list[Turn]) -> Iterator[Share]:
        """Yield a share for each turn. Those of accounts count as visited from then on."""
        limits, keys = self._limits, [turn.account for turn in line if turn.account]
        has_rows = limits.provider is not Provider  # Otherwise the code is gone, or has another name.
        rows = self._lock_rows(keys) if has_rows else {}
        gave_nothing = {turn.account for turn in line if turn.tries}
        counted = [
            queue_of(limits.name, key)
            for key, row in rows.items()
            if limits.provider.account_max_in_flight or row.allowances or not row.answered or key in gave_nothing
        ]
        in_flight = count_in_flight(counted)
        for turn in line:
            if not turn.account:
                yield own
                continue
            name = queue_of(limits.name, turn.account)
            if row := rows.get(turn.account):
                share = self._share(name, row, in_flight[name])
            else:
                share = Share(name, None, [])
                share.hold = Hold(State.LOCKED, self._now + min(_wait_after(turn), RESULTS_DUE)) if has_rows else None
            self._busy |= {name} if in_flight[name] else set()
            self.visited[share] = turn
            yield share

    def _share(self, name: str, row: Any, in_flight: Any) -> Share:
        provider, now = self._limits.provider, self._now
        rules = Rules(self._limits.account_limiter(row.rate), provider.reserve, lanes.LOOKAHEAD, self._has_peers)
        budget = Budget([row], rules, now)
        rooms = [*budget.declared_rooms(), *budget.probe_rooms, *budget.reported_rooms(in_flight, self._limits.feeds)]
        rooms += [] if row.base_url else self.at_providers_address
        most = provider.account_max_in_flight
        if most := most if row.answered else min(most or FEW, 2 * FEW):
            rooms.append(Room(State.AT_MAX_IN_FLIGHT, most - in_flight.total(), lambda _: now + RESULTS_DUE))
        share = Share(name, budget, rooms, row.base_url)
        share.find_credentials(provider, self._cache, now)
        return share

    def _lock_rows(self, keys: list[str]) -> dict[str, Any]:
        """Lock the accounts' rows, but for those that others have locked. An account's first pull makes its row."""
        name = self._limits.name

        def lock(keys: list[str]) -> dict[str, Any]:
            return {row.key: row for row in _locked_accounts(providers.names(name), keys)}

        rows = lock(keys)
        if missing := {queue_of(name, key): Wanted(1) for key in keys if key not in rows}:
            with_pulls = [str(account_in(each)) for each in store().best_held(missing)]
            store().add_accounts(name, with_pulls)
            rows |= lock(with_pulls)
        return rows

    def _next_turn(self, share: Share, turn: Turn, best: int, best_allowed: int) -> bulk.Values:
        """Return the priority and timing of the turn of an account that has more pulls."""
        priority = best if best_allowed == NO_PRIORITY else best_allowed
        hold = share.hold or hold_on_all(share.rooms, priority)
        hold = hold or (hold_on_some(share.rooms) if best_allowed == NO_PRIORITY else None)
        was_asked = share.wanted.pulls and priority <= share.wanted.max_priority and not share.hold_by_provider
        gave_nothing = not share.jobs and bool(
            share.needs_login or was_asked or (share.hold and share.hold.state is State.LOCKED)
        )
        if gave_nothing and not hold:
            wait = min(_wait_after(turn), RESULTS_DUE) if share.queue in self._busy else _wait_after(turn)
            hold = Hold(State.LOCKED, self._now + wait)
        wake_at = hold and clock.at(max(hold.until, self._now + 0.001))
        state = Job.State.WAITING if hold else Job.State.READY
        timing = {"state": state.value, "wake_at": wake_at, "due_at": wake_at or clock.at(self._now)}
        return timing | {"priority": priority, "tries": turn.tries + 1 if gave_nothing else 0}

    def _note_own_turn(self, own: Share) -> None:
        if own.wanted.pulls and self._limits.has_turns:
            last = _last_turn(turn_queue_of(self._limits.name), self._limits.own_priority or 0)
            self._limits.own_turn_after = last[0].id if last else 0
            if own.pulls < own.wanted.pulls and not own.hold_by_provider:
                self._limits.own_priority = None  # The next look at the queues will say what is left.

    def _start_logins(self, shares: list[Share], who: Claimant) -> list[Login]:
        claimed = {"state": Job.State.RUNNING.value, "cluster": who.cluster, "shift": who.shift, "claim": who.claim}
        # An account keeps its place. At the back of a long line, its credentials might be gone by its next turn.
        ids = {share: self.visited[share].id for share in shares if share in self.visited}
        bulk.update(Job, [{"id": pk, "tries": 0, "crashes": 0} | claimed for pk in ids.values()])
        for share in set(shares) - ids.keys():  # The pulls with no account have no turn in the line.
            (ids[share],) = queue.enqueue(LANE, [turns.row_for(share.queue, turns.AT_ONCE) | claimed])
        turn = queue.NO_JOB._replace(claim=who.claim, context="")
        return [
            Login(turn._replace(id=pk), share.queue, self._limits.provider, share.access.base_url, share.budget.row)
            for share, pk in ids.items()
            if share.budget
        ]

    def _logging_in(self, shares: Collection[Share]) -> set[int]:
        """Return the keys of these shares' turns that logins have claimed."""
        return {each.key for each in _claimed_turns([turns.key_of(share.queue) for share in shares])}


@db.built_once("priority", "id", "payload", "tries")
def _line(name: str, max_priority: int, passed_over: list[int], only: int | None, *, most: int) -> Any:
    ready = Job.objects.ready().filter(lane=LANE, queue=name, priority__lte=max_priority).exclude(key__in=passed_over)
    return (ready if only is None else ready.filter(key=only)).order_by("priority", "pk")[:most]


@db.built_once("id")
def _last_turn(name: str, priority: int) -> Any:
    of_priority = db.backend().equal_by_index("priority", priority)
    return Job.objects.ready().filter(of_priority, lane=LANE, queue=name).order_by("-priority", "-pk")[:1]


@db.built_once("id")
def _unclaimed_turns(keys: list[int]) -> Any:
    return _turns_with(keys).exclude(plain_state=Job.State.RUNNING)[:MOST_DELETED]


@db.built_once("key")
def _claimed_turns(keys: list[int]) -> Any:
    return _turns_with(keys).filter(plain_state=Job.State.RUNNING)


def _turns_with(keys: list[int]) -> Any:
    return Job.objects.by_key().filter(key__in=keys, code=turns.CODE)


@db.built_once(*COLUMNS, "key", "base_url", "rate", "answered")
def _locked_accounts(names: list[str], keys: list[str]) -> Any:
    return AccountState.objects.filter(provider__in=names, key__in=keys).locked(skip=True)


def _wait_after(turn: Turn) -> float:
    return NOTHING_GIVEN.wait_after(turn.tries + 1)
