"""The provider's side of its customers' tokens. A refresh token works once, and ends the access token before it."""

import itertools
import threading
import time

TOKEN_LIFE = 3


class Grants:
    def __init__(self):
        self._numbers, self._lock = itertools.count(1), threading.Lock()
        self._refresh_tokens, self._access_tokens = {}, {}  # The one that works, by account.
        self._issued = {}  # By access token: its account, and when it expires.
        self._revoked = set()

    def consent(self, account):
        """Return a first refresh token, as when a customer connects."""
        with self._lock:
            self._refresh_tokens[account] = token = f"refresh-{next(self._numbers)}"
        return token

    def refresh(self, account, token):
        """Return new tokens, or none for a refresh token that is spent or revoked."""
        with self._lock:
            if self._refresh_tokens.get(account) != token:
                return {}
            number = next(self._numbers)
            self._refresh_tokens[account], self._access_tokens[account] = f"refresh-{number}", f"access-{number}"
            self._issued[f"access-{number}"] = account, time.time() + TOKEN_LIFE
        return {"refresh": f"refresh-{number}", "access": f"access-{number}"}

    def revoke(self, account):
        with self._lock:
            self._refresh_tokens.pop(account, None)
            self._revoked.add(self._access_tokens.pop(account, ""))

    def look_up(self, token):
        """Return an access token's account, and whether it is "valid", "expired", "revoked" or "unknown"."""
        if token not in self._issued:
            return None, "unknown"
        account, expires_at = self._issued[token]
        is_valid = self._access_tokens.get(account) == token and time.time() < expires_at
        return account, "valid" if is_valid else "revoked" if token in self._revoked else "expired"
