"""Open routes to try with curl. A real site would want a POST from a signed-in user."""

from django import forms
from django.http import HttpRequest, HttpResponse

import workflows
from testproject.payments.workflows import WorkType


class AccountForm(forms.Form):
    account = forms.CharField(max_length=100)


def send(request: HttpRequest, type: WorkType) -> HttpResponse:
    form = AccountForm(request.GET)
    if not form.is_valid():
        return HttpResponse(f"{form.errors.as_text()}\n", content_type="text/plain", status=400)
    account = form.cleaned_data["account"]
    if type is WorkType.CONFIRMATION:
        # A confirmation that comes before its payment must not count, so it is not queued.
        workflows.inform(type, key=account)
    else:
        workflows.trigger(type, account)
    return HttpResponse(status=202)
