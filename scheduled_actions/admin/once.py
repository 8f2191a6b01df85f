"""Has every form take effect once, however often it is sent.

A form is known by its token and what was filled in. The token is its CSRF token, which Django masks anew for each page,
unless it has been handed one in the field or the query parameter `once`.
"""

import functools
import json
import secrets
import time
from collections.abc import Callable
from typing import Any

from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.db import DatabaseError, IntegrityError
from django.db.transaction import atomic
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.middleware.csrf import CSRF_SECRET_LENGTH
from django.urls import URLPattern
from django.utils.html import conditional_escape
from django.utils.safestring import mark_safe

from scheduled_actions.admin.widgets import url_of
from scheduled_actions.engine import clock, db, storable
from scheduled_actions.models import SentForm
from scheduled_actions.operating import busy

TOKEN, CSRF = "once", "csrfmiddlewaretoken"
LONGEST_WAIT = 10  # Seconds from a form's first sending, for which another waits to give the same answer.
WAIT_FOR_A_WRITER = 3
REPEATED = "That form had been sent already, so nothing was done again."
UNFINISHED = "The first sending has not finished, or was cut short. Look at what it did before you repeat it."

View = Callable[..., HttpResponse]


def token_of(request: HttpRequest) -> str:
    masked = request.POST.get(CSRF, "")
    # A script may send the cookie's own value, which never changes.
    return request.POST.get(TOKEN) or request.GET.get(TOKEN) or ("" if len(masked) == CSRF_SECRET_LENGTH else masked)


def with_new_token(request: HttpRequest) -> HttpResponse:
    """Put a token in a form's address. The browser's Back button loads the page anew, but from the same address."""
    query = request.GET.copy()
    query[TOKEN] = secrets.token_urlsafe(9)
    return HttpResponseRedirect(f"{request.path}?{query.urlencode()}")


class OnceAdmin(admin.ModelAdmin):
    """Guards all its views, those of subclasses too. A view that has had an effect must answer with a redirect."""

    @property
    def urls(self) -> list[URLPattern]:
        patterns = self.get_urls()
        for pattern in patterns:
            pattern.callback = self._guarded(pattern.callback)
        return patterns

    def message_user(
        self, request: HttpRequest, message: Any, level: int | str = messages.INFO, *args: Any, **kwargs: Any
    ) -> None:
        vars(request).setdefault("paceline_messages", []).append([level, conditional_escape(message)])
        super().message_user(request, message, level, *args, **kwargs)

    def offer_another_try(self, request: HttpRequest, why: str) -> HttpResponse:
        """Return a page that can send the same form again."""
        raise NotImplementedError

    def _guarded(self, view: View) -> View:
        @functools.wraps(view)
        def guarded(request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
            answer = functools.partial(view, request, *args, **kwargs)
            if request.method != "POST" or not self.admin_site.has_permission(request):
                return answer()
            try:
                return self._answer_once(request, answer) if token_of(request) else answer()
            except DatabaseError as error:
                if not (why := busy.explain(error)):
                    raise
                return self.offer_another_try(request, why)

        return guarded

    def _answer_once(self, request: HttpRequest, answer: Callable[[], HttpResponse]) -> HttpResponse:
        # The view shares no transaction with this row, since a verb on many rows commits batch by batch.
        sent = SentForm.objects.filter(digest=(digest := _digest(request)))
        while not _record(digest):
            while (first := sent.first()) and not first.led_to and _is_recent(first):
                time.sleep(0.05)
            if first:
                return self._repeat(request, first)
        try:
            response = answer()
        except PermissionDenied:
            sent.delete()
            raise
        if isinstance(response, HttpResponseRedirect):
            sent.update(led_to=response.url, messages=vars(request).get("paceline_messages", []))
        else:
            sent.delete()
        return response

    def _repeat(self, request: HttpRequest, first: SentForm) -> HttpResponse:
        """Give the first answer again: after a double click, the browser has dropped it."""
        self.message_user(request, REPEATED if first.led_to else f"{REPEATED} {UNFINISHED}", messages.WARNING)
        for level, html in first.messages:
            self.message_user(request, mark_safe(html), level)
        return HttpResponseRedirect(first.led_to or str(url_of(self.admin_site, self.model)))


def _digest(request: HttpRequest) -> int:
    fields = sorted((name, values) for name, values in request.POST.lists() if name not in (TOKEN, CSRF))
    return storable.digest(json.dumps([str(request.user.pk), request.path, token_of(request), fields]).encode())


def _record(digest: int) -> bool:
    """Return False if this form has been recorded already."""
    try:
        with db.backend().waiting_for_a_writer(WAIT_FOR_A_WRITER), atomic():
            SentForm.objects.create(digest=digest, sent_at=clock.now())
    except IntegrityError:
        return False
    return True


def _is_recent(form: SentForm) -> bool:
    return clock.time() - form.sent_at.timestamp() < LONGEST_WAIT
