from pulling import Response
from pulling.models import Pull
from pulling.running.building import build_attempts
from pulling.running.claim import ClaimRequest, claim
from pulling.running.logins import Logins
from pulling.running.provider_limits import ProviderLimits
from pulling.testing.transport import SynchronousTransport
from scheduled_actions.engine import Claimant, claiming
from tests.support.shifts import BareShift

ANY = dict.fromkeys(["/a", "/b", "/c", "/d", "/e", "/f"], "ok")


def paths(sent):
    return "".join(request.url.rpartition("/")[2][0] for request in sent)


def statuses():
    return list(Pull.objects.order_by("pk").values_list("status", flat=True))


def fetch_now(fetch):
    """Give a fetch its response or its error, from the active `respond`."""
    SynchronousTransport(limited=False, done=list, wake=list).submit([fetch])


def claim_from(*feeds, pulls=10, max_bytes=10**9, cluster=1):
    """Make one claim for these feeds' providers, and return its grants."""
    limits = [feed if isinstance(feed, ProviderLimits) else ProviderLimits(feed.provider.dotted_path) for feed in feeds]
    requests = [ClaimRequest(each, pulls, lookahead=0.1) for each in limits]
    return claim(requests, max_bytes, Logins(lambda work: work()), Claimant("pulls", cluster, 1, claiming.new_token()))


def attempts_of(feed):
    (grant,) = claim_from(feed, pulls=1000)
    return build_attempts(BareShift("pulls"), grant.batches)


def answered(attempt, content=b"ok", status=200, headers=None):
    fetch = attempt.fetch()
    fetch.response = Response(status, headers=headers or {}, content=content)
    return fetch
