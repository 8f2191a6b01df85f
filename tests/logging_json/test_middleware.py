import asyncio
import logging

import pytest
from asgiref.sync import async_to_sync
from django.contrib.auth.models import User
from django.core.exceptions import ImproperlyConfigured
from django.http import HttpResponse, StreamingHttpResponse
from django.test import AsyncClient, Client
from django.urls import path
from django.utils.functional import SimpleLazyObject
from structlog.contextvars import bind_contextvars

from logging_json import Logger
from logging_json.context import dump_context
from logging_json.middleware import RequestMiddleware

log = Logger("site")
SECRET = "".join(["hun", "ter2"])


def view(request):
    bind_contextvars(bound="in the view")
    logging.getLogger("site").info("view")
    return HttpResponse(dump_context())


async def async_view(request):
    await asyncio.sleep(0)
    log.info("view")
    return HttpResponse()


def failing(request):
    raise OSError(f"https://example.com/?apikey={SECRET}")


def streaming(request):
    return StreamingHttpResponse(log.info("chunk") or "x" for _ in range(2))


urlpatterns = [path("", view), path("async", async_view), path("failing", failing), path("streaming", streaming)]


@pytest.fixture(autouse=True)
def site(settings):
    settings.ROOT_URLCONF = __name__
    settings.MIDDLEWARE = ["logging_json.middleware.RequestMiddleware"]


@pytest.fixture(params=["wsgi", "asgi"])
def get(request):
    if request.param == "wsgi":
        return Client(raise_request_exception=False).get
    return async_to_sync(AsyncClient(raise_request_exception=False).get)


@pytest.mark.filterwarnings("ignore:.* will not have a default mailer")  # The newest Django, mailing its admins.
@pytest.mark.parametrize("url", ["/", "/async", "/missing", "/failing"])
def test_every_line_of_a_request_has_its_id_and_no_later_line_does(configure, get, url):
    output = configure()
    response = get(f"{url}?token={SECRET}", headers={"X-Request-ID": "forged", "User-Agent": 'a"\u0085{'})
    log.info("later")
    *lines, later = output.lines
    assert len(lines) == 3
    assert {line["http.request.id"] for line in lines} == {response["X-Request-ID"]} != {"forged"}
    assert not {"http.request.id", "labels"} & set(later)
    assert lines[0]["event.action"] == "request.started"
    (ended,) = (line for line in lines if line.get("event.action") == "request.ended")
    assert (ended["http.response.status_code"], ended["url.path"]) == (response.status_code, url)
    assert ended["event.outcome"] == ("success" if response.status_code == 200 else "failure")
    assert ended["event.duration"] > 0
    assert SECRET not in output.text


def test_the_dumped_context_names_the_request(configure, get):
    configure()
    response = get("/")
    assert response["X-Request-ID"] in response.text


def test_a_streamed_body_keeps_the_id(configure, client):
    output = configure()
    response = client.get("/streaming")
    assert b"".join(response) == b"xx"
    assert {line["http.request.id"] for line in output.lines} == {response["X-Request-ID"]}
    assert dump_context() == ""


def test_a_request_does_not_inherit_what_the_last_one_left(configure, client):
    output = configure()
    client.get("/")
    bind_contextvars(left="behind")
    client.get("/")
    assert "behind" not in output.text


@pytest.mark.parametrize(
    ("proxies", "forwarded", "address"),
    [
        (0, "192.0.2.66", "127.0.0.1"),
        (1, "192.0.2.66, 192.0.2.7", "192.0.2.7"),
        (2, "192.0.2.66,2001:DB8::7 , 192.0.2.1", "2001:db8::7"),
        (2, "192.0.2.66", "127.0.0.1"),
        (1, "nonsense", None),
    ],
)
def test_a_client_cannot_choose_its_address(configure, client, settings, proxies, forwarded, address):
    output = configure()
    settings.LOGGING_TRUSTED_PROXIES = proxies
    client.get("/", headers={"X-Forwarded-For": forwarded})
    assert {line.get("client.ip") for line in output.lines} == {address}


def test_a_bad_count_of_proxies_is_refused_at_start_up(settings):
    settings.LOGGING_TRUSTED_PROXIES = ["10.0.0.1"]
    with pytest.raises(ImproperlyConfigured, match="LOGGING_TRUSTED_PROXIES"):
        RequestMiddleware(view)


@pytest.mark.parametrize(("looks", "logged"), [(True, "5"), (False, None)])
def test_the_user_is_logged_only_if_the_site_loaded_it(configure, rf, looks, logged):
    output = configure()
    request = rf.get("/")
    request.user = SimpleLazyObject(lambda: User(pk=5))
    RequestMiddleware(lambda request: HttpResponse(looks and request.user.pk))(request)
    assert [line.get("user.id") for line in output.lines] == [None, logged]


def test_the_admins_get_one_masked_mail_for_an_error(configure, get, settings, mailoutbox):
    configure()
    settings.ADMINS = [("ops@example.com", "ops@example.com")]
    get(f"/failing?access_token={SECRET}&key={SECRET}")
    (mail,) = mailoutbox
    assert "OSError at /failing" in mail.body
    assert SECRET not in mail.subject + mail.body
