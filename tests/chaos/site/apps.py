import os

from django.apps import AppConfig

import pulling
import scheduled_actions


class ChaosConfig(AppConfig):
    name = "tests.chaos.site"
    label = "chaos"

    def ready(self):
        from tests.chaos.site import batched, customers, patches  # noqa: F401

        if hasattr(pulling, "Sync"):  # The apps of another commit may have no syncs.
            from tests.chaos.site import catalogue  # noqa: F401
        if hasattr(scheduled_actions, "batch"):
            from tests.chaos.site import members  # noqa: F401
        if customers.HAS_ACCOUNTS:
            patches.sign_the_pulls_of_accounts()
        if path := os.environ.get("CHAOS_CLOCK"):
            patches.skew_the_clock(path)
        if os.environ.get("CHAOS_REMOTE"):
            patches.pose_as_another_machine()
        if os.environ.get("CHAOS_UNFENCED"):
            patches.take_out_fencing()
