"""What all the routes share. Only authentication and throttling come from the site's own settings."""

from collections.abc import Callable
from typing import Any

from django.core.exceptions import ObjectDoesNotExist, RequestDataTooBig
from django.http import Http404
from django.template.defaultfilters import pluralize
from drf_spectacular.openapi import AutoSchema
from drf_spectacular.utils import extend_schema
from rest_framework import exceptions, generics, pagination, parsers, permissions, renderers

from scheduled_actions.engine import storable
from scheduled_actions.operating import busy, words

LARGEST_BODY = 8 * storable.JSON_BYTES  # Room for the largest parameters, with every character escaped.


class Conflict(exceptions.APIException):
    status_code, default_code = 409, "conflict"


class Changed(exceptions.APIException):
    status_code, default_code = 412, "changed"


class Unavailable(exceptions.APIException):
    status_code, default_code = 503, "unavailable"


class Permitted(permissions.BasePermission):
    def has_permission(self, request: Any, view: Any) -> bool:
        if not (request.user and request.user.is_authenticated):
            return False
        method = "GET" if request.method in permissions.SAFE_METHODS else request.method
        # A change answers with the row, so it needs the right to read it as well.
        needed = [view.reads, *([view.writes[method]] if method in view.writes else [])]
        lacking = [name for codename in needed if not request.user.has_perm(name := f"scheduled_actions.{codename}")]
        self.message = f"You lack the permission{pluralize(lacking)} {' and '.join(lacking)}."
        return not lacking


class Pages(pagination.CursorPagination):
    """A cursor needs no count, and costs the same on the last page as on the first."""

    ordering, page_size, page_size_query_param, max_page_size = "-id", 50, "limit", 500
    invalid_cursor_message = "There is no such page. Follow a list's next and previous links."

    def decode_cursor(self, request: Any) -> Any:
        cursor = super().decode_cursor(request)
        if cursor and cursor.position is not None and not (cursor.position.isdecimal() and len(cursor.position) < 20):
            raise exceptions.NotFound(self.invalid_cursor_message)
        return cursor


class Json(parsers.JSONParser):
    def parse(self, stream: Any, media_type: Any = None, parser_context: Any = None) -> Any:
        if int(parser_context["request"].META.get("CONTENT_LENGTH") or 0) > LARGEST_BODY:
            raise exceptions.ParseError(f"The body is too large; the limit is {LARGEST_BODY:,} bytes.")
        try:
            return super().parse(stream, media_type, parser_context)
        except (RecursionError, RequestDataTooBig):
            raise exceptions.ParseError("The body is too large, or nested too deeply.") from None


class Ascii(renderers.JSONRenderer):
    ensure_ascii = True  # An error may quote a lone surrogate, which UTF-8 cannot encode.


def described(**options: Any) -> Callable[[Any], Any]:
    """Do as `extend_schema` does, whatever the site's `DEFAULT_SCHEMA_CLASS` is."""

    def decorate(method: Any) -> Any:
        method.kwargs = {"schema": AutoSchema}
        return extend_schema(**options)(method)

    return decorate


class Route(generics.GenericAPIView):
    reads = "view_actioninstance"
    writes: dict[str, str] = {}  # Each method that changes something, with its permission.

    permission_classes = [Permitted]
    parser_classes = [Json]
    renderer_classes = [Ascii]
    pagination_class: Any = Pages
    filter_backends = ()
    versioning_class = None
    schema: AutoSchema | None = AutoSchema()

    def perform_content_negotiation(self, request: Any, force: bool = False) -> Any:
        """Always answer in JSON. An unknown `?format=` would raise `Http404`, which here means a missing row."""
        return super().perform_content_negotiation(request, force=True)

    def handle_exception(self, exc: Exception) -> Any:
        if isinstance(exc, Http404 | ObjectDoesNotExist):  # The second: it was deleted after it was read.
            exc = exceptions.NotFound(words.absent(self.queryset.model, self.kwargs.get("pk", "")))
        elif why := busy.explain(exc):
            exc = Unavailable(why)
        return super().handle_exception(exc)

    def checked(self, serializer: Any, data: Any, **options: Any) -> dict[str, Any]:
        given = serializer(data=data, **options)
        given.is_valid(raise_exception=True)
        return dict(given.validated_data)


class Nowhere(Route):
    """Answers a mistyped path in JSON, where Django would send a page."""

    schema = None

    def initial(self, request: Any, *args: Any, **kwargs: Any) -> None:
        raise exceptions.NotFound("There is no such route. An id is a number, and a path has no final slash.")
