"""Signals, sent in a worker. The sender is the feed's class. A receiver that raises is logged, and changes nothing."""

from django.dispatch import Signal

feed_stale = Signal()  # No good response for `stale_after`. With `feed` and `last_success_at`.
feed_recovered = Signal()  # A stale feed has had a good response. With the same.
