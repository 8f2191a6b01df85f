from django.apps import AppConfig
from django.db.models.signals import post_delete
from django.utils.module_loading import autodiscover_modules


class WorkflowsConfig(AppConfig):
    name = "workflows"
    default_auto_field = "django.db.models.BigAutoField"
    paceline_monitors = ["workflows.operating.monitor.WorkflowsMonitor"]

    def ready(self) -> None:
        from scheduled_actions.engine import queue, registry
        from workflows import history, inbox, state
        from workflows.lane import WorkflowLane
        from workflows.matching import deadlines
        from workflows.work import Work, works

        registry.add_lanes(WorkflowLane())
        registry.add_timers(*deadlines.timers)
        registry.keepers.append(history.still_needed)
        post_delete.connect(inbox.on_unit_deleted, sender=self.get_model("WorkUnit"))
        queue.watched_job_ended.connect(inbox.on_watched_job_ended)

        autodiscover_modules("workflows")
        works.close_choices()
        registry.before_fork.append(lambda: state.prepare(works.choices.values()))
        for cls in works.choices.values():
            if cls.start is not Work.start:
                state.check_class(cls)
