"""Holds the guarantees about accounts against the site's books and the provider's log."""

import re
from bisect import bisect_left
from collections import Counter, defaultdict
from typing import NamedTuple

from tests.chaos.checker import was_caught, was_revoked_on_its_second_try
from tests.chaos.spans import overlapping, spans_by_account


class Order(NamedTuple):
    account: str
    cost: int
    life: int = 0  # How often the account had been removed. Each time, it starts afresh.


def check_separation(entries, arrivals, orders):
    """Yield a (breach, kind, number) for all that reached another account. `orders` are those of kind "billed"."""
    asked, got = Counter(), Counter()  # By the number of a shared URL, and account.
    failures, seen = defaultdict(list), defaultdict(list)
    for kind, number, what in entries:
        if found := re.fullmatch(r"got (.*) for (.*)", what):
            if found[1] != found[2] or (kind == "billed" and found[2] != orders[number].account):
                yield "got another account's response", kind, number
            got[number, found[2]] += kind == "shared"
        elif found := re.fullmatch(r"asked for (.*)", what):
            asked[number, found[1]] += 1
        elif found := re.match(r"failed for (.*?): ", what):
            failures[number, found[1]].append(what)
    for each in arrivals:
        if each.kind == "shared":
            seen[each.number, each.account].append(each)
            if not asked[each.number, each.account]:
                yield "carried another account's token", each.kind, each.number
        elif each.kind == "billed" and each.account != orders[each.number].account:
            yield "carried another account's token", each.kind, each.number
        elif each.kind != "billed" and each.token:
            yield "carried an account's token", each.kind, each.number
        if each.validator not in (None, each.account):
            yield "carried another account's validator", each.kind, each.number
    for key, times in asked.items():
        if not all(was_revoked_on_its_second_try(failure, seen[key]) for failure in failures[key]):
            yield "failed for a cause not its own", "shared", key[0]
        elif not (failures[key] or (got[key] and any(each.status == 200 for each in seen[key]))):
            yield "lost, or taken for another account's twin", "shared", key[0]
        if got[key] > times:
            yield "handled apart from its twin", "shared", key[0]


def fullest_seconds(arrivals, orders, suspensions=()):
    """Return the most that any second cost each account, but for writes that a suspension caught."""
    costs, fullest = defaultdict(list), Counter()
    for each in sorted(arrivals, key=lambda each: each.at):
        if each.token and not any(was_caught(each, suspension) for suspension in suspensions):
            order = orders[each.number] if each.kind == "billed" else Order(each.account, 1)
            costs[order.account, order.life] += [each.at] * order.cost
    for (account, _), times in costs.items():
        fullest[account] = max(fullest[account], *(bisect_left(times, at + 1) - i for i, at in enumerate(times)))
    return fullest


def check_logins(arrivals, harm):
    """Two logins of an account may overlap only if a fault had taken the process of one from its cluster."""
    for logins in spans_by_account("login", arrivals).values():
        yield from [("overlapped another of its account", "login", each.number) for each in overlapping(logins, harm)]
