from django.apps import AppConfig
from django.core import checks
from django.utils.module_loading import autodiscover_modules


class PullingConfig(AppConfig):
    name = "pulling"
    default_auto_field = "django.db.models.BigAutoField"
    paceline_monitors = ["pulling.operating.monitor.PullingMonitor"]

    def ready(self) -> None:
        from pulling import freshness, history, turns  # noqa: F401
        from pulling.checks import check_code
        from pulling.feed import feeds
        from pulling.models import ScheduledPull
        from pulling.polls.consumer import PollConsumer
        from pulling.polls.lane import PollLane
        from pulling.provider import providers
        from pulling.repeats import RepeatLimiter
        from pulling.running import consumers
        from pulling.running.lane import AccountLane, PullLane, import_clients
        from pulling.running.replay_lane import ReplayLane
        from pulling.running.response_lane import ResponseLane
        from pulling.schedules.chains import ChainKeeper
        from pulling.schedules.lane import TickLane
        from pulling.syncs import forgetting  # noqa: F401
        from pulling.syncs.lane import SyncLane, import_converters
        from pulling.syncs.pages import PageWatcher
        from pulling.testing import runtime as test_runtime
        from pulling.validators import ValidatorKeeper
        from scheduled_actions.engine import registry

        registry.add_lanes(PullLane(test_runtime.serve), AccountLane(), ResponseLane(), PollLane(), TickLane())
        registry.add_lanes(SyncLane(), ReplayLane())
        registry.add_timers(ScheduledPull.timer(PullLane.name), freshness.timer, turns.timer)
        registry.before_fork += [import_clients, import_converters]
        # `ChainKeeper` must know which follow-ups were slowed, so it comes after `RepeatLimiter`.
        consumers.registered += [ValidatorKeeper(), PollConsumer(), PageWatcher(), RepeatLimiter(), ChainKeeper()]

        checks.register(check_code)
        autodiscover_modules("feeds")
        feeds.close_choices()
        providers.close_choices()
