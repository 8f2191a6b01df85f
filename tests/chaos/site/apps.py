import os

from django.apps import AppConfig


class ChaosConfig(AppConfig):
    name = "tests.chaos.site"
    label = "chaos"

    def ready(self):
        from tests.chaos.site import patches

        if path := os.environ.get("CHAOS_CLOCK"):
            patches.skew_the_clock(path)
        if os.environ.get("CHAOS_REMOTE"):
            patches.pose_as_another_machine()
        if os.environ.get("CHAOS_UNFENCED"):
            patches.take_out_fencing()
