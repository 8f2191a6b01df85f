"""What a cluster of the fault run does to itself at start-up."""

import mmap
import struct
import time
from datetime import UTC, datetime

from django.utils import timezone

from scheduled_actions.engine.cluster import processes
from scheduled_actions.models import Job
from tests.chaos.site.witness import signature

SKEW = struct.Struct("d")


def skew_the_clock(path):
    """Make the wall clock wrong by the seconds that this file holds at any moment."""
    with open(path, "rb") as file:
        skew = mmap.mmap(file.fileno(), SKEW.size, access=mmap.ACCESS_READ)
    true_time = time.time
    time.time = lambda: true_time() + SKEW.unpack(skew)[0]
    timezone.now = lambda: datetime.fromtimestamp(time.time(), UTC)


def pose_as_another_machine():
    """Leave the others only the lease to tell this cluster's death by."""
    processes.machine = lambda: ""


def sign_the_pulls_of_accounts():
    """Other pulls name their process in their credentials, but an account's credentials are shared by all workers."""
    from pulling.running.attempt import PullAttempt

    unsigned = PullAttempt.fetch

    def signed(attempt):
        fetch = unsigned(attempt)
        if attempt.request.account:
            fetch.headers = {**(fetch.headers or {}), **signature()}
        return fetch

    PullAttempt.fetch = signed


def take_out_fencing():
    """Let a worker end a job whether or not its claim still holds. The checker must catch this."""
    # The apps of another commit, on which the rest of this site also runs, may lack these modules.
    from scheduled_actions.engine import db
    from scheduled_actions.engine.db.postgresql import sql
    from scheduled_actions.engine.jobs import queue

    hold = queue.hold
    queue.hold = lambda job: hold(job) or Job(pk=job.id, cancelled=False)
    # Claims are checked by the backend's `finish`, and on PostgreSQL also by the statements of `finish_all`.
    backend, fenced = db.backend(), db.backend().finish
    backend.finish = lambda rows, jobs: {job.id: False for job in jobs} | fenced(rows, jobs)
    sql.require_claims = lambda condition: "true"
