"""The REST API: `include("scheduled_actions.api.urls")`."""

from importlib.util import find_spec

from django.core.exceptions import ImproperlyConfigured

if not (find_spec("rest_framework") and find_spec("drf_spectacular")):
    raise ImproperlyConfigured("The REST API needs an extra: pip install 'django-paceline[api]'")
