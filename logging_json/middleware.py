"""Give each web request an id, and log its start and end."""

import ipaddress
import time
from collections.abc import Callable
from typing import Any

from asgiref.sync import iscoroutinefunction
from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.signals import request_started
from django.dispatch import receiver
from django.http import HttpRequest, HttpResponse
from django.utils.functional import LazyObject, empty
from django_structlog import middlewares, signals
from django_structlog.app_settings import app_settings
from structlog.contextvars import bind_contextvars, clear_contextvars, get_contextvars

from .context import dump_context
from .masking import mask_url


class RequestMiddleware(middlewares.RequestMiddleware):
    """django-structlog's middleware, with ECS fields, no queries of its own and no trust in the client."""

    def __init__(self, get_response: Callable[[HttpRequest], Any]) -> None:
        super().__init__(get_response)
        _trusted_proxies()
        if not iscoroutinefunction(get_response):
            # A WSGI thread keeps its context, and a request can end without passing through here.
            request_started.connect(_forget)

    def prepare(self, request: HttpRequest) -> None:
        vars(request)["_log_began"] = time.perf_counter_ns()
        super().prepare(request)
        vars(request)["request_id"] = get_contextvars()["request_id"]

    def handle_response(self, request: HttpRequest, response: HttpResponse) -> None:
        vars(request)["_log_context"] = dump_context()
        if (request_id := vars(request)["request_id"]).isascii() and request_id.isprintable():
            response.headers.setdefault("X-Request-ID", request_id)
        super().handle_response(request, response)

    @classmethod
    def bind_ip(cls, request: HttpRequest) -> None:
        """Bind the peer's address, or the one that the outermost trusted proxy appended."""
        forwarded = [hop for hop in request.META.get("HTTP_X_FORWARDED_FOR", "").split(",") if hop.strip()]
        proxies = _trusted_proxies()
        address = forwarded[-proxies] if 0 < proxies <= len(forwarded) else request.META.get("REMOTE_ADDR") or ""
        try:
            bind_contextvars(**{"client.ip": str(ipaddress.ip_address(address.strip().partition("%")[0]))})
        except ValueError:
            return  # A Unix socket has no address.

    @staticmethod
    def bind_user_id(request: HttpRequest) -> None:
        """Bind the user only once the site has loaded it: loading costs two queries."""
        user = vars(request).get("user")
        if isinstance(user, LazyObject) and vars(user)["_wrapped"] is empty:
            user = vars(request).get("_acached_user")
        if user is not None and app_settings.USER_ID_FIELD:
            bind_contextvars(user_id=getattr(user, app_settings.USER_ID_FIELD, None))

    @staticmethod
    def format_request(request: HttpRequest) -> str:
        return f"{request.method} {mask_url(request.get_full_path())}"


def _trusted_proxies() -> int:
    proxies = getattr(settings, "LOGGING_TRUSTED_PROXIES", 0)
    if not isinstance(proxies, int) or proxies < 0:
        raise ImproperlyConfigured(f"LOGGING_TRUSTED_PROXIES must be a count of proxies, not {proxies!r}")
    return proxies


def _forget(**_: Any) -> None:
    clear_contextvars()


@receiver(signals.bind_extra_request_metadata)
@receiver(signals.bind_extra_request_finished_metadata)
@receiver(signals.bind_extra_request_failed_metadata)
def _use_ecs_names(sender: type, request: HttpRequest, log_kwargs: dict[str, Any], **_: Any) -> None:
    if not issubclass(sender, RequestMiddleware):
        return
    status = log_kwargs.pop("code", None)
    log_kwargs |= {
        "event.action": "request.started" if status is None else "request.ended",
        "http.request.method": request.method,
        "url.path": request.path,
        "user_agent.original": log_kwargs.pop("user_agent", None),
    }
    if status is not None:
        log_kwargs["http.response.status_code"] = status
        log_kwargs["event.outcome"] = "success" if status < 400 else "failure"
        if began := vars(request).get("_log_began"):
            log_kwargs["event.duration"] = time.perf_counter_ns() - began
