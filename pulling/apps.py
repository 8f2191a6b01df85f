from django.apps import AppConfig
from django.core import checks
from django.utils.module_loading import autodiscover_modules


class PullingConfig(AppConfig):
    name = "pulling"
    default_auto_field = "django.db.models.BigAutoField"
    paceline_monitors = ["pulling.operating.monitor.PullingMonitor"]

    def ready(self) -> None:
        from pulling import history  # noqa: F401
        from pulling.checks import check_code
        from pulling.feed import feeds
        from pulling.models import ScheduledPull
        from pulling.polls.lane import PollLane
        from pulling.provider import providers
        from pulling.running import freshness
        from pulling.running.lane import PullLane, load_code
        from pulling.running.ticks import SupplyLane
        from scheduled_actions.engine import lanes, membership, timers

        for lane in (PullLane(), PollLane(), SupplyLane()):
            lanes.register(lane)
        timers.register(ScheduledPull.timer(PullLane.name))
        timers.register(freshness.timer)
        membership.before_forks.append(load_code)

        checks.register(check_code)
        autodiscover_modules("feeds")
        feeds.close_choices()
        providers.close_choices()
