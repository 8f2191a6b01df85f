"""A shift in the form of a django-q2 task."""

import logging
import uuid

from django.utils import timezone
from django_q import conf as stock
from django_q.signing import SignedPackage
from django_q.worker import rss_check

from scheduled_actions.engine.cluster import child, worker_shift
from scheduled_actions.engine.execution import reporting

LANE = "paceline_lane"  # The key that tells a shift from one of the site's own tasks.


def shift(lane: str) -> None:
    reporting.error_reporter = _report_error if stock.error_reporter else None
    child.current().shift_context.run(worker_shift.serve, lane, rss_check)


def _report_error(error: BaseException) -> None:
    """Give an error to django-q2's `error_reporter`, which reads the exception that is being handled."""
    try:
        raise error
    except BaseException:
        try:
            stock.error_reporter.report()
        except Exception:
            logging.getLogger(__name__).exception("The error reporter failed")


def shift_package(lane: str) -> tuple[None, str]:
    """Return a shift as the broker hands it to the pusher: a task with no row to acknowledge, and no timeout."""
    task = {"id": uuid.uuid4().hex, "name": lane, "func": shift, "args": (lane,), "kwargs": {}, "timeout": -1}
    return None, SignedPackage.dumps(task | {"started": timezone.now(), "save": False, LANE: lane})


def keep_shifts_out_of_the_log() -> None:
    """Drop the lines that django-q2 writes for each task, where the task is a shift."""
    logging.getLogger("django-q").addFilter(lambda record: f"'{__name__}.shift'" not in str(record.msg))
