"""Open routes, which also take a GET to be easy to try. A real site would want a POST from a signed-in user."""

from urllib.parse import urlencode

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache

import workflows
from testproject.payments.models import Payment
from testproject.payments.workflows import ConfirmationWork, WorkType
from workflows.models import WorkUnit

SENT: dict[str, str] = {
    WorkType.NOTIFICATION: "A notification was asked for. It goes to the cluster's log.",
    WorkType.PAYMENT: "A payment was asked for. It waits until it is confirmed.",
    WorkType.CONFIRMATION: "A confirmation was sent. It counts only if a payment was waiting for it.",
}


class AccountForm(forms.Form):
    account = forms.CharField(max_length=100)


@never_cache
def payments(request: HttpRequest) -> HttpResponse:
    return page(request, AccountForm(initial={"account": request.GET.get("account", "test")}), request.GET.get("sent"))


@never_cache
def send(request: HttpRequest, type: WorkType) -> HttpResponse:
    form = AccountForm(request.POST or request.GET)
    if not form.is_valid():
        return page(request, form, status=400)
    account = form.cleaned_data["account"]
    if type is WorkType.CONFIRMATION:
        # A confirmation that comes before its payment must not count, so it is not queued.
        workflows.inform(type, key=account)
    else:
        workflows.trigger(type, account)
    if request.method == "POST":
        return redirect(f"{reverse('payments')}?{urlencode({'account': account, 'sent': type})}")
    return page(request, form, type, status=202)


def page(request: HttpRequest, form: AccountForm, sent: str | None = None, status: int = 200) -> HttpResponse:
    context = {
        "form": form,
        "notice": SENT.get(sent or ""),
        "waiting": WorkUnit.objects.of(ConfirmationWork).filter(status="paused").order_by("-pk")[:10],
        "made": Payment.objects.order_by("-pk")[:10],
    }
    return render(request, "payments/page.html", context, status=status)
