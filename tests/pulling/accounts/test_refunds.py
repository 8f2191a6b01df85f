"""A claim that is handed back leaves an account the room that it had, and no more."""

import time

import pytest

from pulling import Request, allowances, turns
from pulling.allowances import Allowance
from pulling.models import AccountState
from pulling.running.claim import ClaimRequest, claim
from pulling.running.logins import Logins
from pulling.running.permits import Permit, Permits
from pulling.running.provider_limits import ProviderLimits
from pulling.testing import respond
from scheduled_actions.engine import Claimant, claiming, clock, queue
from scheduled_actions.testing import drain
from tests.pulling.helpers import ANY, attempts_of, paths
from tests.site.customers import Plain, Rationed
from tests.support.shifts import BareShift

pytestmark = pytest.mark.django_db


def accounts_of(feed):
    limits = ProviderLimits(feed.provider.dotted_path)
    limits.has_turns = True
    return limits


def hand_back(attempts):
    queue.release(jobs := [attempt.job for attempt in attempts])
    turns.hold_handed_back(jobs)


def test_a_refund_wakes_an_account_that_another_claim_found_spent():
    Rationed.pull_many([Request(f"/a?{number}", cost=5) for number in range(4)], account=7)
    permits = Permits()
    hand_back(attempts := attempts_of(accounts_of(Rationed)))
    assert (len(attempts), attempts_of(accounts_of(Rationed))) == (2, [])
    for attempt in attempts:
        Permit(permits, attempt.job, attempt.access, 5, time.monotonic()).close()
    permits.store_corrections(BareShift("pulls"))
    assert len(attempts_of(accounts_of(Rationed))) == 2


def test_a_pull_that_must_run_alone_may_use_the_allowance_of_the_claim_that_was_handed_back():
    Plain.provider.for_account(7).configure(rate=None)
    left = Allowance(3, clock.time() + 3600, 100, clock.time(), ())
    AccountState.objects.update(allowances=allowances.to_json({"hourly": left}))
    Plain.pull_many([f"/a?{number}" for number in range(6)], account=7)
    hand_back(attempts := attempts_of(accounts_of(Plain)))
    alone = ClaimRequest(accounts_of(Plain), 1, only_queue=attempts[0].job.queue)
    (grant,) = claim([alone], 10**9, Logins(lambda work: work()), Claimant("pulls", 1, 1, claiming.new_token()))
    assert (len(attempts), [job.id for job in grant.jobs]) == (3, [attempts[0].job.id])


def test_a_pull_that_fails_for_its_cost_gives_back_nothing_that_others_used():
    account = Rationed.provider.for_account(7)
    account.configure(rate="50/h")
    for path, cost in [("/a", 9), ("/b", 20), ("/c", 9)]:
        Rationed.pull(path, account=7, cost=cost)
    account.configure(rate="10/h")
    with respond(ANY) as sent:
        drain()
        Rationed.pull("/d", account=7, cost=9)
        drain()
    assert paths(sent) == "a"
