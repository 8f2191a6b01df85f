import os

from django.apps import AppConfig


class ShopConfig(AppConfig):
    name = "shop"

    def ready(self):
        if "SHOP_AN_HOUR_AGO" in os.environ:
            from .released import set_the_clock_back

            set_the_clock_back()
