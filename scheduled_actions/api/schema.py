from importlib import import_module
from typing import Any

from django.urls import include, path
from drf_spectacular.generators import SchemaGenerator
from rest_framework.response import Response

from scheduled_actions.api.base import Route, described

REFUSALS = {
    "400": "A bad value, under the name of its field.",
    "401": "Not signed in.",
    "403": "Not signed in, or without the permission.",
    "404": "No such row or page.",
    "409": "The row's state does not allow it.",
    "412": "The instance no longer has the ETag that If-Match gives.",
    "415": "The body is not JSON.",
    "503": "The database is busy or out of reach.",
}


class Schema(Route):
    @described(exclude=True)
    def get(self, request: Any) -> Response:
        """Describe these routes alone, whatever else the site serves."""
        ours = [path("", include(import_module("scheduled_actions.api.urls").urlpatterns))]
        schema = SchemaGenerator(patterns=ours).get_schema(request=None, public=True)
        refusals = {status: {"description": meaning} for status, meaning in REFUSALS.items()}
        for operations in schema["paths"].values():
            for operation in operations.values():
                operation["responses"] |= refusals
        servers = [{"url": request.path.removesuffix("/schema") or "/"}]
        return Response(schema | {"info": {"title": "Paceline", "version": "1"}, "servers": servers})
