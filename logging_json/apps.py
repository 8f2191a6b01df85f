from importlib import import_module

from django.apps import AppConfig, apps


class LoggingJsonConfig(AppConfig):
    name = "logging_json"
    verbose_name = "JSON logging"

    def ready(self) -> None:
        if apps.is_installed("django_q"):
            import_module("logging_json.tasks")
