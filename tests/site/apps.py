from importlib import import_module

from django.apps import AppConfig


class SiteConfig(AppConfig):
    name = "tests.site"

    def ready(self):
        import_module("tests.site.customers")
        import_module("tests.site.trouble")
        import_module("tests.site.unmetered")
