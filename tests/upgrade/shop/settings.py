import json
import os
from importlib.util import find_spec
from pathlib import Path

import logging_json

APPS = ["logging_json", "scheduled_actions", "pulling", "workflows"]
for app in APPS:  # The environment's editable install would otherwise stand in for a missing copy, unnoticed.
    assert Path(find_spec(app).origin).parents[1] == Path(os.environ["PYTHONPATH"]), find_spec(app).origin

SECRET_KEY = "shop"
USE_TZ = True
TIME_ZONE = "UTC"
DEFAULT_AUTO_FIELD = "django.db.models.AutoField"
INSTALLED_APPS = ["django.contrib.contenttypes", *APPS, "django_q", "shop"]
DATABASES = {"default": json.loads(os.environ["SHOP_DATABASE"])}
EMAIL_BACKEND = "shop.actions.MailBackend"
LOGGING = logging_json.config(service="shop")
SILENCED_SYSTEM_CHECKS = ["models.W037", "mysql.W003"]  # From Django 6.1, they would be in the clusters' logs.
PACELINE = {"POLL_INTERVAL": 0.03, "HANDLER_TIMEOUT": 600}
Q_CLUSTER = {
    "broker_class": "scheduled_actions.broker.Broker",
    "orm": "default",
    "workers": 10,
    "timeout": 60,
    "retry": 90,
}
