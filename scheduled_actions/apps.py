from typing import Any

from django.apps import AppConfig, apps
from django.core import checks
from django.utils.module_loading import autodiscover_modules

from scheduled_actions import defaults


class ScheduledActionsConfig(AppConfig):
    name = "scheduled_actions"
    verbose_name = "Scheduled actions"
    default_auto_field = "django.db.models.BigAutoField"
    paceline_monitors = [
        "scheduled_actions.monitoring.engine.EngineMonitor",
        "scheduled_actions.monitoring.actions.ActionsMonitor",
        "scheduled_actions.monitoring.batches.BatchesMonitor",
    ]

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        # Earlier than `ready`, by when django-q2 has read its settings and another app may have connected.
        self._added_to_cluster = defaults.fill_cluster()
        defaults.fill_sqlite()

    def ready(self) -> None:
        from scheduled_actions import definitions, history, subprocesses, syncing  # noqa: F401
        from scheduled_actions.batches import summing
        from scheduled_actions.batches.lanes import BatchLane, CallbackLane
        from scheduled_actions.checks import check_all, check_database
        from scheduled_actions.code_checks import check_code
        from scheduled_actions.engine import internal_jobs, registry
        from scheduled_actions.models import Trigger
        from scheduled_actions.running import admission
        from scheduled_actions.running.lane import ActionLane, RecoveryLane
        from scheduled_actions.running.listening import NoticeLane
        from scheduled_actions.running.tasks import keys, rates
        from scheduled_actions.running.tasks.lane import TaskLane, TaskRecoveryLane

        if apps.is_installed("django_q"):
            from scheduled_actions.engine.cluster.django_q import loading

            loading.add_settings(self._added_to_cluster)
            loading.extend_qcluster()
        subprocesses.handle_stop_signals()
        checks.register(check_all)
        checks.register(check_code)
        checks.register(check_database, checks.Tags.database)
        registry.add_lanes(ActionLane(), RecoveryLane(), NoticeLane(), internal_jobs.InternalJobLane())
        registry.add_lanes(keys.KeyLane(), TaskLane(), TaskRecoveryLane())  # `drain` serves them in this order.
        registry.add_timers(Trigger.timer(ActionLane.name), admission.held_jobs_timer(), rates.timer())
        registry.add_lanes(BatchLane(), CallbackLane())
        registry.add_timers(summing.timer)
        registry.on_cluster_start.append(syncing.start)
        registry.on_clusters_changed.append(syncing.reconcile)

        autodiscover_modules("actions")
        definitions.actions.close_choices()
        definitions.listeners.close_choices()
