from django.contrib import admin
from django.test import RequestFactory

from scheduled_actions.admin.base import OperatorAdmin
from scheduled_actions.admin.widgets import url_of

ADMINS = [each for each in admin.site._registry.values() if isinstance(each, OperatorAdmin)]


def url(target, view="", **query):
    """Return the address of a model's list, or of a row's page or verb."""
    model, pk = (target, None) if isinstance(target, type) else (type(target), target.pk)
    return url_of(admin.site, model, pk, view, **query)


def every_page(rows_of_each=100):
    """List every model's list, that list under each choice of each filter, and its rows' pages."""
    pages = []
    for model_admin in ADMINS:
        model = model_admin.model
        pages += [url(model), *(url(row) for row in model.objects.order_by("-pk")[:rows_of_each])]
        pages += [url(model, q="match:1")] if model_admin.search_fields else []
        for kind in model_admin.list_filter:
            choices = kind(RequestFactory().get("/"), {}, model, model_admin).lookup_choices
            pages += [url(model, **{kind.parameter_name: value}) for value, _ in choices[:9]]
    return pages


def notices(response):
    return [str(message) for message in response.context["messages"]]


def levels(response):
    return [(message.level_tag, str(message)) for message in response.context["messages"]]


def as_shown(client, instance):
    """Return what an instance's form would send if nothing in it were touched."""
    form = client.get(url(instance)).context["adminform"].form
    return {field.name: field.value() for field in form if field.value() is not None}
