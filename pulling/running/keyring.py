"""One provider's credentials in one worker."""

import logging
import time

from logging_json import Logger
from pulling import credentials
from pulling.errors import PullError
from pulling.provider import Provider
from pulling.transport import origin_of
from scheduled_actions.engine.errors import USER_ERRORS
from scheduled_actions.engine.shift import call

log = Logger("pulling")
AFTER_A_FAILURE = 1.0


class LoginFailed(PullError):
    """The provider's `credentials` method raised."""

    sent = False


class Keyring:
    def __init__(self, provider: type[Provider]) -> None:
        self.provider = provider
        self.bound: credentials.Bound | None = None
        self.error: LoginFailed | None = None
        self._good_until = 0.0 if provider.has_credentials() else float("inf")

    @property
    def stale(self) -> bool:
        return time.monotonic() >= self._good_until

    def refused(self, bound: object) -> None:
        """Note a 401. Of many for the same credentials, only the first makes them stale."""
        if bound is self.bound:
            self._good_until = 0

    def renew(self) -> None:
        """Run the provider's own code. If it fails, pulls fail with that error for a moment, and are retried."""
        try:
            self.bound = credentials.bind(call(self.provider().credentials), origin_of(self.provider.base_url))
            self.error, self._good_until = None, self.bound.good_until
        except USER_ERRORS as cause:
            log.event(
                "credentials.failed",
                "%s has no credentials",
                self.provider.dotted_path,
                level=logging.ERROR,
                exc_info=cause,
            )
            self.fail(cause)

    def fail(self, cause: BaseException) -> None:
        self.error = LoginFailed(f"{self.provider.dotted_path}.credentials() failed with {type(cause).__name__}")
        self.error.__cause__ = cause
        self._good_until = time.monotonic() + AFTER_A_FAILURE
