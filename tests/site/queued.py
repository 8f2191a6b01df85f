"""The site's tasks. Nothing imports this at start-up, so a worker has to find it by its name."""

import os
import signal
import time

from scheduled_actions import Retry, task
from tests.site.marks import hold, mark, marks


@task
def add(first, second=0):
    return first + second


@task
def note(label, wait=False, seconds=0, die=0):
    """Mark its start and its end. Its first `die` tries kill their worker."""
    mark("began", label=label)
    if die and len([each for each in marks("began") if each.label == label]) <= die:
        os.kill(os.getpid(), signal.SIGKILL)
    if wait:
        hold(label)
    time.sleep(seconds)
    mark("ended", label=label)
    return label


@task(retry=Retry(times=2, delay=10, when=lambda error: isinstance(error, ConnectionError)))
def flaky(label, failures=0):
    mark("began", label=label)
    if len([each for each in marks("began") if each.label == label]) <= failures:
        raise ConnectionError(label)


@task(timeout=0.2)
def overrun():
    time.sleep(60)


@task(rate="20/s")
def paced(label):
    mark("paced", label=label)


@task(rate="2/m")
def rationed(label):
    mark("began", label=label)


def undecorated():
    mark("began", label="undecorated")


def began():
    return [each.label for each in marks("began")]
