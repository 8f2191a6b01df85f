import os
from collections.abc import Callable


def after_fork(reset: Callable[[], object]) -> None:
    """Have each forked child call this, on a system that can fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=reset)
