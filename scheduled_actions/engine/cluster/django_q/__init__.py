"""All contact with django-q2's internals, whose version `pyproject.toml` bounds.

Its worker, pusher and monitor run unchanged. What they wait on (queues, timers, events) is replaced, because each of
its own holds a lock that a killed process never gives back.
"""
