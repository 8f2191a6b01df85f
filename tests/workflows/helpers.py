from contextlib import contextmanager

import workflows
from scheduled_actions.testing import drain


def started(work, **options):
    """Start a unit, and let it run as far as it can."""
    unit = workflows.start(work, **options)
    drain(raise_errors=False)
    return fresh(unit)


def fresh(row):
    row.refresh_from_db()
    return row


@contextmanager
def hearing(signal):
    heard = []

    def receive(signal, **keywords):
        heard.append(keywords)

    signal.connect(receive)
    try:
        yield heard
    finally:
        signal.disconnect(receive)
