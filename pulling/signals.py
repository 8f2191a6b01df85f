"""Signals, sent in a worker. A receiver that raises is logged, and changes nothing."""

from django.dispatch import Signal

# The sender of these two is the feed's class.
feed_stale = Signal()  # No good response for `stale_after`. With `feed` and `last_success_at`.
feed_recovered = Signal()  # A stale feed has had a good response. With the same.

# `Revoked` has disabled an account. With `provider`, which is also the sender, `account` (or None) and `cause`.
account_revoked = Signal()
