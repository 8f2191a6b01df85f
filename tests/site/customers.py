"""Providers with accounts."""

from pulling import Credentials, Feed
from tests.site.feeds import Base, Recording, provider_and_feed
from tests.site.marks import hold, mark, marks


class Tenants(Base):
    ttl = 3600

    def credentials(self):
        mark("login", account=self.account, base_url=self.base_url)
        if self.account and self.account.startswith("stuck"):
            hold("login")
        number = len(logins(self.account))
        return Credentials(headers={"Authorization": f"Bearer token-of-{self.account}-{number}"}, ttl=self.ttl)


def logins(account):
    return [each for each in marks("login") if each.account == account]


class Tenant(Recording):
    provider = Tenants
    retry = Feed.retry
    conditional = True

    def scheduled_requests(self, scheduled):
        return ["/supplied"]


Plain = provider_and_feed("PlainAccounts", {"retry": Feed.retry})
Paced = provider_and_feed("PacedAccounts", account_rate="10/s", rate="25/s")
TwoAtATime = provider_and_feed("TwoForEachAccount", account_max_in_flight=2)
Costly = provider_and_feed("Costly", rate="10/s")
Rationed = provider_and_feed("RationedAccounts", account_rate="10/h")
