"""Who may see how the whole system is doing."""

from typing import Any

from django.http import HttpRequest
from django.utils.crypto import constant_time_compare

from scheduled_actions.conf import conf

PERMISSIONS = ("scheduled_actions.view_cluster", "scheduled_actions.view_actioninstance")


def may_watch(user: Any) -> bool:
    return any(map(user.has_perm, PERMISSIONS))


def bears_the_token(request: HttpRequest) -> bool:
    scheme, _, given = request.headers.get("Authorization", "").strip().partition(" ")
    token = conf().MONITORING_TOKEN.strip()
    return bool(token) and scheme.lower() == "bearer" and constant_time_compare(given.strip(), token)


def is_admitted(request: HttpRequest) -> bool:
    if bears_the_token(request):
        return True
    user = getattr(request, "user", None)
    return bool(getattr(user, "is_staff", False)) and may_watch(user)
