from django.apps import AppConfig
from django.db.models.signals import post_delete
from django.utils.module_loading import autodiscover_modules


class WorkflowsConfig(AppConfig):
    name = "workflows"
    default_auto_field = "django.db.models.BigAutoField"
    paceline_monitors = ["workflows.operating.monitor.WorkflowsMonitor"]

    def ready(self) -> None:
        from scheduled_actions.engine import lanes, membership, queue, timers
        from workflows import history, state  # noqa: F401
        from workflows.running import deadlines, mail
        from workflows.running.lane import WorkflowLane
        from workflows.work import Work, works

        lanes.register(WorkflowLane())
        for timer in deadlines.timers:
            timers.register(timer)
        post_delete.connect(mail.on_unit_deleted, sender=self.get_model("WorkUnit"))
        queue.watched_job_ended.connect(mail.on_watched_job_ended)

        autodiscover_modules("workflows")
        works.close_choices()
        membership.before_forks.append(lambda: state.prepare(works.choices.values()))
        for cls in works.choices.values():
            if cls.start is not Work.start:
                state.check_class(cls)
