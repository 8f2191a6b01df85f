"""Offers verbs as buttons on each row and as bulk actions: by POST, under their permissions, and on the record."""

import re
from collections.abc import Sequence
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.contrib.admin.helpers import ACTION_CHECKBOX_NAME
from django.core.exceptions import ObjectDoesNotExist, PermissionDenied
from django.db.models import Max, QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.template.response import TemplateResponse
from django.urls import URLPattern, path, reverse
from django.utils.html import format_html, format_html_join
from django.utils.http import url_has_allowed_host_and_scheme

from logging_json.masking import mask_data
from scheduled_actions.admin import once
from scheduled_actions.admin.widgets import url_of
from scheduled_actions.operating import audit, listing, words
from scheduled_actions.operating.verbs import Verb

ONE_BY_ONE = 100  # Up to this many rows, each gets a line in its own history.
NAMED = 10  # The rows that a question lists.
NEWEST = "newest"  # The field that holds the last key there was when a question was asked.


class VerbForm(forms.Form):
    """A verb's options, where they depend on the rows or on who asks."""

    def fit(self, request: HttpRequest, rows: Sequence[Any]) -> None:
        raise NotImplementedError


class VerbAdmin(once.OnceAdmin):
    verbs: Sequence[Verb] = ()
    verb_forms: dict[str, type[forms.Form]] = {}  # For verbs that take options.

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        vars(self)["actions"] = [*map(self._bulk_action, self.verbs), *(self.actions or ())]

    def _bulk_action(self, verb: Verb) -> Any:
        @admin.action(description=verb.label, permissions=[verb.method])
        def action(model_admin: Any, request: HttpRequest, rows: QuerySet[Any]) -> HttpResponse | None:
            newest = request.POST.get(NEWEST)
            return self.perform(request, rows.filter(pk__lte=newest) if newest else rows, verb)

        action.__name__ = verb.method
        setattr(self, f"has_{verb.method}_permission", lambda request: verb in self.verbs_for(request))
        return action

    def get_urls(self) -> list[URLPattern]:
        prefix = f"{self.opts.app_label}_{self.opts.model_name}"
        own = [
            path(
                f"<int:pk>/{verb.method}/",
                self.admin_site.admin_view(self.verb_view),
                {"verb": verb},
                name=f"{prefix}_{verb.method}",
            )
            for verb in self.verbs
        ]
        return [*own, *super().get_urls()]

    def response_action(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse | None:
        if all(re.fullmatch("[0-9]{1,18}", pk) for _, pk in _posted(request, ACTION_CHECKBOX_NAME, NEWEST)):
            return super().response_action(request, *args, **kwargs)
        self.message_user(request, "That selection is not valid.", messages.WARNING)
        return None

    def verbs_for(self, request: HttpRequest) -> list[Verb]:
        return [verb for verb in self.verbs if request.user.has_perm(verb.permission)]

    def buttons(self, row: Any, verbs: Sequence[Verb], back: str) -> str:
        """Return submit buttons, for a form that has the CSRF token."""
        offered = (
            (url_of(self.admin_site, self.model, row.pk, verb.method), back, verb.label, row, verb.label)
            for verb in verbs
            if verb.suits(row)
        )
        button = '<button class="pl-button" formaction="{}" name="back" value="{}" aria-label="{}: {}">{}</button>'
        return format_html('<span class="pl-buttons">{}</span>', format_html_join("", button, offered))

    def verb_view(self, request: HttpRequest, pk: int, verb: Verb) -> HttpResponse:
        if not (self.has_view_permission(request) and verb in self.verbs_for(request)):
            raise PermissionDenied
        if request.method != "POST":  # Where signing in leads, if the session had ended when the button was pressed.
            return HttpResponseRedirect(str(url_of(self.admin_site, self.model, pk)))
        if page := self.perform(request, self.get_queryset(request).filter(pk=pk), verb):
            return page
        back = self._origin(request)
        if back == url_of(self.admin_site, self.model, pk) and not self.model.objects.filter(pk=pk).exists():
            back = str(url_of(self.admin_site, self.model))
        return HttpResponseRedirect(back)

    def _origin(self, request: HttpRequest) -> str:
        """Return the page of this site that a verb was chosen on, or else the list."""
        list_url = url_of(self.admin_site, self.model) or reverse("admin:index", current_app=self.admin_site.name)
        back = request.get_full_path() if request.path == list_url else request.POST.get("back", "")
        back = back or request.GET.get("back", "")
        is_ours = back.startswith("/") and back.isprintable() and url_has_allowed_host_and_scheme(back, None)
        return back if is_ours else list_url

    def perform(self, request: HttpRequest, rows: QuerySet[Any], verb: Verb) -> HttpResponse | None:
        """Apply a verb and say what came of it, or return the page that asks about it first."""
        some = listing.first(rows, ONE_BY_ONE + 1)
        if not some:
            gone = f"That {self.opts.verbose_name} no longer exists, or no longer matches the filter."
            self.message_user(request, gone, messages.WARNING)
            return None
        asks = verb.warning or verb.method in self.verb_forms
        form = self.verb_forms.get(verb.method, forms.Form)(request.POST if "sure" in request.POST else None)
        suited = some
        if asks and not form.is_bound:
            self.prepare(some)
            if not (suited := [row for row in some if verb.suits(row)]) and len(some) <= ONE_BY_ONE:
                self._decline(request, verb, some, alone=len(some) == 1)
                return None
        if isinstance(form, VerbForm):
            form.fit(request, some if len(some) > ONE_BY_ONE else suited)
        if asks and not form.is_valid():
            return self._ask_about(request, verb, form, some, suited)
        options = form.cleaned_data if asks else {}
        try:
            if len(some) > ONE_BY_ONE:
                self._apply_to_all(request, verb, rows, options)
            else:
                self._apply_to_each(request, verb, some, options)
        except ValueError as error:
            self.message_user(request, str(error), messages.ERROR)
        return None

    def apply(self, verb: Verb, row: Any, options: dict[str, Any]) -> str | None:
        """Apply a verb to one row. Return what to tell the operator, or None if it changed nothing."""
        done, own = verb.done_to([row]), self.model.objects.filter(pk=row.pk)
        if not verb.apply(own, **options):
            return None
        after = own.first() or row
        return f"{done} “{after}”. {verb.sequel(after) or ''}".strip()

    def _apply_to_each(self, request: HttpRequest, verb: Verb, rows: list[Any], options: dict[str, Any]) -> None:
        changed, unchanged, refusals, told = [], [], [], ""
        for row in rows:
            try:
                outcome = self.apply(verb, row, options)
            except ObjectDoesNotExist:
                outcome = None
            except ValueError as error:  # One row's refusal must not hide what was done to the others.
                refusals.append(str(error))
                continue
            if outcome:
                told = outcome
                changed.append(row)
                audit.record(request.user, self.model, row.pk, row, _history(verb, options))
            else:
                unchanged.append(row)
        if changed:
            message = told if len(rows) == 1 else f"{verb.done} {words.counted(len(changed), self.opts.verbose_name)}."
            self.message_user(request, message, messages.SUCCESS)
        for hold in verb.holds(changed):
            self.message_user(request, hold, messages.WARNING)
        for refusal in list(dict.fromkeys(refusals))[:NAMED]:
            self.message_user(request, refusal, messages.ERROR)
        self._decline(request, verb, unchanged, alone=len(rows) == 1)

    def _decline(self, request: HttpRequest, verb: Verb, rows: list[Any], *, alone: bool) -> None:
        futile = [row for row in rows if verb.futile and verb.suits(row)]
        for alike in filter(None, (futile, [row for row in rows if row not in futile])):
            what = f"“{alike[0]}”" if alone else words.counted(len(alike), self.opts.verbose_name)
            self.message_user(request, verb.declining(what, alike), messages.WARNING)

    def _apply_to_all(self, request: HttpRequest, verb: Verb, rows: QuerySet[Any], options: dict[str, Any]) -> None:
        # First, since a request that times out halfway must not go unrecorded.
        many = words.counted(rows.count(), self.opts.verbose_name)
        audit.record(request.user, self.model, None, many, _history(verb, options))
        count = verb.apply(rows.select_related(None).defer(None).order_by(), **options)
        what = words.counted(count, self.opts.verbose_name)
        self.message_user(request, f"{verb.done} {what}.", messages.SUCCESS if count else messages.WARNING)

    def _ask_about(
        self, request: HttpRequest, verb: Verb, form: forms.Form, chosen: list[Any], rows: list[Any]
    ) -> HttpResponse:
        """`chosen` are the first of the selection, and `rows` those of them that the verb suits."""
        every, unnamed, unsuited = len(chosen) > ONE_BY_ONE, len(rows[NAMED:]), len(chosen) - len(rows)
        what = words.counted(min(len(rows), ONE_BY_ONE), self.opts.verbose_name)
        if every:
            what = f"the {self.opts.verbose_name_plural} that it applies to" if unsuited else f"more than {what}"
        self.prepare(rows[:NAMED])
        return self.ask(
            request,
            f"{verb.label}: {what}",
            f"Yes, {verb.label.lower()}" if verb.warning else verb.label,
            form,
            carried=[*_posted(request, "action", "back"), *self._selection(request, chosen if every else rows)],
            warning=verb.warning,
            rows=[self.identify(row) for row in rows[:NAMED]],
            others="all the others that match" if every else unnamed and f"{unnamed} more",
            left_out=not every and unsuited and words.counted(unsuited, f"other {self.opts.verbose_name}"),
        )

    def prepare(self, rows: Sequence[Any]) -> None:
        """Fetch, for all these rows at once, whatever else showing them takes."""

    def name_of(self, row: Any) -> str:
        """Name a prepared row by what people know of it."""
        return str(row)

    def identify(self, row: Any) -> str:
        """Describe a prepared row so that an operator can tell whether it is the one that they meant."""
        return self.name_of(row)

    def _selection(self, request: HttpRequest, rows: list[Any]) -> list[tuple[str, str]]:
        """Return the fields that keep an answer to the rows asked about, while others go on arriving."""
        if len(rows) <= ONE_BY_ONE:
            return [(ACTION_CHECKBOX_NAME, str(row.pk)) for row in rows]
        newest = request.POST.get(NEWEST) or self.model._base_manager.aggregate(last=Max("pk"))["last"]
        return [*_posted(request, "select_across", ACTION_CHECKBOX_NAME), (NEWEST, str(newest))]

    def ask(self, request: HttpRequest, title: str, submit: str, form: forms.Form, **more: object) -> HttpResponse:
        if request.method != "POST" and not once.token_of(request):
            return once.with_new_token(request)
        context = {
            **self.admin_site.each_context(request),
            **more,
            "title": title,
            "submit": submit,
            "opts": self.opts,
            "form": form,
            "token": once.token_of(request),  # A question that is loaded again is still the same form.
            "list_url": url_of(self.admin_site, self.model),
            "back_url": self._origin(request),
        }
        request.current_app = self.admin_site.name
        return TemplateResponse(request, "paceline/ask.html", context)

    def offer_another_try(self, request: HttpRequest, why: str) -> HttpResponse:
        carried = _posted(request, *(name for name in request.POST if name not in (once.TOKEN, once.CSRF)))
        page = self.ask(
            request, "The database is busy", "Try again", forms.Form(), carried=carried, warning=why, only_resends=True
        )
        page.status_code = 503
        return page


def _posted(request: HttpRequest, *names: str) -> list[tuple[str, str]]:
    return [(name, value) for name in names for value in request.POST.getlist(name)]


def _history(verb: Verb, options: dict[str, Any]) -> str:
    shown = {
        name: mask_data(value) if isinstance(value, dict | list | str) else value for name, value in options.items()
    }
    given = ", ".join(f"{name} {value!s:.500}" for name, value in shown.items() if value is not None)
    return f"{verb.label}: {given}." if given else f"{verb.label}."
