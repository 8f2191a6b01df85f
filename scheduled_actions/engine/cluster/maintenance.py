"""A lane without jobs: what each cluster does for itself, at start and now and then, in a worker."""

import logging
import time
from functools import partial

from logging_json import Logger
from scheduled_actions.conf import conf
from scheduled_actions.engine import registry
from scheduled_actions.engine.cluster import child
from scheduled_actions.engine.errors import Interrupted
from scheduled_actions.engine.execution import lanes
from scheduled_actions.engine.execution.reporting import report_failure
from scheduled_actions.engine.execution.scope import in_own_context
from scheduled_actions.engine.execution.shift import Shift
from scheduled_actions.engine.jobs import pruning
from scheduled_actions.engine.jobs.queue import NO_JOB

log = Logger(__name__)
EVERY = 15.0
PRUNE_FOR = 2.0


class MaintenanceLane(lanes.Lane):
    name = "maintenance"
    brief = True

    def serve(self, shift: Shift) -> None:
        status = child.current().shared.status
        status.maintenance_at = time.monotonic() + 5  # So that a failure below is tried again, but not at once.
        if not status.started:
            for start in registry.on_cluster_start:
                try:
                    shift.run_user_code(NO_JOB, partial(in_own_context, start), conf().HANDLER_TIMEOUT)
                except Interrupted as interrupt:
                    in_own_context(report_failure, "cluster_started", interrupt)
                    log.event("hook.failed", "A cluster_started receiver timed out", level=logging.ERROR, exc_info=True)
            status.started = True
        if status.clusters_changed:
            status.clusters_changed = False
            try:
                for on_change in registry.on_clusters_changed:
                    on_change(shift.cluster)
            except BaseException:
                status.clusters_changed = True
                raise
        for hook in registry.on_maintenance:
            hook()
        began = time.monotonic()
        more = shift.retry_until_connected(lambda: pruning.prune(PRUNE_FOR))
        log.event("history.pruned", "Pruned history", level=logging.DEBUG, duration=time.monotonic() - began)
        status.maintenance_at = time.monotonic() + (0 if more or status.clusters_changed else EVERY)
