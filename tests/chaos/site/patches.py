"""What a cluster of the fault run does to itself at start-up."""

import mmap
import struct
import time
from datetime import UTC, datetime

from django.utils import timezone

from pulling.running import handling, settling
from scheduled_actions.engine import queue, sql
from scheduled_actions.engine.cluster import processes
from scheduled_actions.engine.statements import Statement
from scheduled_actions.models import Job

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


def take_out_fencing():
    """Let a worker end a job whether or not its claim still holds. The checker must catch this."""
    finish, hold = queue.finish, queue.hold
    queue.finish = lambda jobs: finish(jobs) | {job.id for job in jobs}
    queue.hold = lambda job: hold(job) or Job(pk=job.id, cancelled=False)
    handling.end_and_chain = lambda flight: settling.end([flight], chain=True)
    sql.finish_all = Statement("unfenced", f"WITH {sql.FINISHED} SELECT 1", by_index=True)
