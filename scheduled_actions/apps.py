from django.apps import AppConfig
from django.core import checks
from django.utils.module_loading import autodiscover_modules


class ScheduledActionsConfig(AppConfig):
    name = "scheduled_actions"
    verbose_name = "Scheduled actions"
    default_auto_field = "django.db.models.BigAutoField"
    paceline_monitors = [
        "scheduled_actions.monitoring.engine.EngineMonitor",
        "scheduled_actions.monitoring.actions.ActionsMonitor",
    ]

    def ready(self) -> None:
        from scheduled_actions import definitions, history, subprocesses, syncing  # noqa: F401
        from scheduled_actions.checks import check_all
        from scheduled_actions.code_checks import check_code
        from scheduled_actions.engine import lanes, membership, timers
        from scheduled_actions.engine.chores import ChoreLane
        from scheduled_actions.models import Trigger
        from scheduled_actions.running import admission
        from scheduled_actions.running.lane import ActionLane, RecoveryLane

        subprocesses.narrow_shield()
        checks.register(check_all)
        checks.register(check_code)
        for lane in (ActionLane(), RecoveryLane(), ChoreLane()):
            lanes.register(lane)
        timers.register(Trigger.timer(ActionLane.name))
        timers.register(admission.turns())
        membership.on_start.append(syncing.start)
        membership.on_change.append(syncing.reconcile)

        autodiscover_modules("actions")
        definitions.actions.close_choices()
        definitions.listeners.close_choices()
