from collections.abc import Callable
from functools import wraps
from typing import Any

from django.db import Error, transaction
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from logging_json import Logger
from scheduled_actions.monitoring import access
from scheduled_actions.monitoring.health import Report

log = Logger(__name__)
View = Callable[[HttpRequest], HttpResponse]


def guarded(view: View) -> Any:
    @wraps(view)
    def guard(request: HttpRequest) -> HttpResponse:
        try:
            if access.is_admitted(request):
                return view(request)
        except Error:
            log.exception("Monitoring cannot read the database")
            problem = {"kind": "no_database", "critical": True, "title": "The database cannot be read"}
            return JsonResponse({"status": "critical", "problems": [problem]}, status=503)
        detail = 'Sign in as staff with view permission, or send PACELINE["MONITORING_TOKEN"] as a bearer token.'
        return JsonResponse({"detail": detail}, status=403)

    guard.login_required = False  # type: ignore[attr-defined]  # For LoginRequiredMiddleware: a probe has no session.
    return transaction.non_atomic_requests(never_cache(require_safe(guard)))


@guarded
def health(request: HttpRequest) -> HttpResponse:
    report = Report()
    problems = [{"kind": each.kind, "critical": each.critical, "title": each.title} for each in report.problems]
    passes = report.passes(strict=request.GET.get("strict", "0").lower() not in ("0", "false", "no"))
    return JsonResponse({"status": report.status, "problems": problems}, status=200 if passes else 503)


@guarded
def metrics(request: HttpRequest) -> HttpResponse:
    try:
        from scheduled_actions.monitoring import prometheus
    except ImportError:
        return JsonResponse({"detail": "Metrics need an extra: pip install 'django-paceline[metrics]'"}, status=501)
    body, content_type = prometheus.expose(Report().metrics(), request.headers.get("Accept", ""))
    return HttpResponse(body, content_type=content_type)
