"""A provider with accounts, each of which has its own limit and tokens."""

import secrets

import pulling
from tests.chaos.grants import TOKEN_LIFE
from tests.chaos.site.feeds import Light, Open, subject
from tests.chaos.site.models import Grant, note
from tests.chaos.site.witness import span, tell

HAS_ACCOUNTS = hasattr(pulling.Provider, "for_account")  # The apps of another commit may have none.
ACCOUNT_RATE = 25


class Customers(Open):
    account_rate = f"{ACCOUNT_RATE}/s"

    def credentials(self):
        number, account = secrets.randbits(60), {"X-Account": self.account}
        with span("login", number, account):
            grant = Grant.objects.get(customer=self.account.encode().hex())
            tokens = tell("login", number, "refresh", account | {"X-Refresh": grant.refresh_token})
            if "access" not in tokens:
                raise pulling.Revoked("invalid_grant")
            Grant.keep(self.account, tokens["refresh"])
        return pulling.Credentials(headers={"Authorization": tokens["access"]}, ttl=TOKEN_LIFE - 0.5)


class Shared(Light):
    """All accounts ask for the same URLs, twice at once and again later."""

    provider = Customers
    conditional = True

    def on_response(self, response):
        note(*subject(response.request), f"got {response.json()['account']} for {response.request.account}")

    def on_error(self, request, error):
        note(*subject(request), f"failed for {request.account}: {type(error).__name__}: {error}")


class Billed(Light):
    """Each pull is one account's, and has a cost."""

    provider = Customers

    def on_response(self, response):
        Shared.on_response(self, response)
        note(*subject(response.request), "done")
