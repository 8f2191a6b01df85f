"""A secret is not stored, shown or sent elsewhere, however the provider echoes it."""

from datetime import timedelta
from itertools import count
from unittest import mock
from urllib.parse import urljoin

import pytest
from django.apps import apps
from django.db import transaction

from logging_json import masking
from logging_json.testing import capture
from pulling import Credentials, Feed, Poll, Provider
from pulling.credentials import bind
from pulling.models import Pull, QueuedPull, ScheduledPull
from pulling.running import stored_responses
from pulling.testing import respond
from scheduled_actions.engine import Job
from scheduled_actions.engine.cluster.rescue import rescue
from scheduled_actions.testing import advance, drain, now
from tests.pulling.helpers import attempts_of, fetch_now, statuses

pytestmark = pytest.mark.django_db
KEY, TOKEN = "zq81xw7Kp2", "bot4711:Hq83kfLw02mz"
serial = count()


class Keyed(Provider):
    base_url = "https://a.test"

    def credentials(self):
        return Credentials(params={"k": KEY})


class InPath(Provider):
    base_url = f"https://a.test/{TOKEN}"


class Signing(Provider):
    base_url = "https://a.test"

    @property
    def auth(self):
        Pull.objects.exists()

        def sign(request):
            request.prepare_url(request.url, {"k": f"{KEY}{next(serial)}"})
            return request

        return sign


class Pages(Feed):
    provider = Keyed
    retry = None

    def on_response(self, response):
        if link := response.json().get("next"):
            self.follow(urljoin(response.url, link))

    def follow(self, url):
        self.pull(url)


def follow(response):
    Pages().on_response(response)


def forget_secrets():
    vars(masking).update(_remembered={}, _spellings=())


@pytest.fixture(autouse=True)
def _own_memory_of_secrets(monkeypatch):
    monkeypatch.setattr(masking, "_remembered", {})
    monkeypatch.setattr(masking, "_spellings", ())


def stored_and_shown():
    forget_secrets()  # As in a web process, which has never had the credentials.
    rows = [list(model.objects.values()) for model in (Job, *apps.get_app_config("pulling").get_models())]
    requests = [request for schedule in ScheduledPull.objects.all() for request in schedule.requests]
    return repr([rows, list(map(str, QueuedPull.objects.all())), requests])


def pages(request):
    page = int(request.params.get("page", 1))
    query = "&".join(pair for pair in request.url.partition("?")[2].split("&") if not pair.startswith("page="))
    return {"next": f"?{query}&page={page + 1}"} if page < 3 else 404


FOLLOWERS = {
    "pull": lambda self, url: self.pull(url),
    "properties": lambda self, url: self.pull(url, properties={"link": url}),
    "schedule": lambda self, url: self.schedule(url[-1], url, every=3600),
    "poll": lambda self, url: Poll(self.request(url)).until_true(is_any).then(follow).static_delay(3600).execute(),
}


def is_any(response):
    return True


@pytest.mark.parametrize("provider", [Keyed, Signing])
@pytest.mark.parametrize("follower", FOLLOWERS)
def test_a_key_that_a_link_echoes_is_sent_once_and_never_stored_or_shown(monkeypatch, provider, follower):
    monkeypatch.setattr(Pages, "provider", provider)
    monkeypatch.setattr(Pages, "follow", FOLLOWERS[follower])
    seen = []
    Pages.pull("/list")
    answers = {"/list": lambda request: seen.append(stored_and_shown()) or pages(request)}
    with respond(answers) as sent, capture() as lines:
        drain(raise_errors=False)
    assert [(request.url.count(KEY), request.params.get("page")) for request in sent] == [(1, None), (1, "2"), (1, "3")]
    assert KEY not in repr([seen, stored_and_shown(), list(lines)])


@pytest.mark.django_db(transaction=True)
def test_nor_is_it_stored_by_a_hook_that_runs_after_the_commit(monkeypatch):
    monkeypatch.setattr(Pages, "follow", lambda self, url: transaction.on_commit(lambda: self.pull(url, delay=60)))
    Pages.pull("/list")
    with respond({"/list": pages}):
        drain()
    assert QueuedPull.objects.get().request.url == "https://a.test/list?page=2"


def test_a_key_in_a_links_path_is_sent_but_stored_encrypted():
    Pages.pull("/list")
    with respond({"/list": {"next": f"/{KEY}/2?key2={KEY}"}, f"/{KEY}/2": 404}) as sent:
        drain(raise_errors=False)
        assert KEY not in stored_and_shown()
        (failed := Pull.objects.get(status="failed")).retry()
        assert KEY not in stored_and_shown()
        drain(raise_errors=False)
    assert failed.url == "https://a.test/***/2?key2=***"
    assert [request.url for request in sent[1:]] == [f"https://a.test/{KEY}/2?key2={KEY}&k={KEY}"] * 2


def test_the_retry_of_an_encrypted_request_does_not_expire_with_the_first(monkeypatch):
    monkeypatch.setattr(Pages, "provider", InPath)
    Pages.pull("/list", properties={"token": TOKEN}, expires=now() + timedelta(seconds=60))
    with respond({f"/{TOKEN}/list": 404}) as sent:
        drain(raise_errors=False)
        advance(120)
        Pull.objects.get().retry()
        drain(raise_errors=False)
    assert len(sent) == 2


@pytest.mark.parametrize(("path", "requests"), [("/list", 1), ("/other", 2)])
def test_scheduling_an_encrypted_request_again_restarts_the_pace_only_if_it_differs(monkeypatch, path, requests):
    monkeypatch.setattr(Pages, "provider", InPath)
    with respond({f"/{TOKEN}/list": {}, f"/{TOKEN}/other": {}}) as sent:
        for each in ("/list", path):
            Pages.schedule("list", each, properties={"token": TOKEN}, every=3600)
            advance(10)
    assert len(sent) == requests


@pytest.mark.parametrize(("link", "followed"), [(f"/f?x={KEY}&n=1", ["https://b.test/f?n=1"]), (f"/{KEY}", [])])
def test_a_link_takes_no_key_to_another_origin(link, followed):
    Pages.pull("/list")
    with respond({"/list": {"next": f"https://b.test{link}"}, "/f": {}}) as sent:
        drain(raise_errors=False)
    assert [request.url for request in sent[1:]] == followed
    assert followed or "another origin" in Pull.objects.get().error


def test_a_link_that_the_site_saved_goes_with_todays_key_alone():
    Pages.pull("/list?k=yesterdays&page=3")
    with respond({"/list": {}}) as sent:
        drain()
    assert sent[0].url == f"https://a.test/list?page=3&k={KEY}"


def test_a_worker_that_handles_a_stored_response_knows_what_it_echoes():
    Pages.pull("/list")
    with mock.patch.object(Keyed, "has_credentials", bool):
        fetch = attempts_of(Pages)[0].fetch()
    fetch.credentials = bind(Keyed().credentials(), Keyed.base_url)
    with respond({"/list": pages}):
        fetch_now(fetch)
    stored_responses.store_and_keep_claims(stored_responses.answered([fetch]))
    rescue(Job.objects.running())
    Keyed.disable()
    advance(10)
    assert QueuedPull.objects.get().request.url == "https://a.test/list?page=2"


@pytest.mark.parametrize("provider", [Keyed, Signing, InPath])
def test_an_error_that_quotes_an_echo_is_masked(monkeypatch, provider):
    monkeypatch.setattr(Pages, "provider", provider)
    monkeypatch.setattr(Pages, "on_response", lambda self, response: int(response.text))
    Pages.pull("/list")
    answers = dict.fromkeys(["/list", f"/{TOKEN}/list"], lambda request: forget_secrets() or request.url)
    with respond(answers), capture() as lines:
        drain(raise_errors=False)
    assert "***" in Pull.objects.get().error
    assert not [secret for secret in (KEY, TOKEN) if secret in stored_and_shown() + repr(list(lines))]


def test_a_token_in_the_base_is_sent_to_the_provider_and_is_nowhere_else(monkeypatch):
    monkeypatch.setattr(Pages, "provider", InPath)
    Pages.pull("/list")
    Pages.pull(f"{InPath.base_url}/away")
    Pages.schedule("later", f"{InPath.base_url}/list", every=60, delay=60)
    before = stored_and_shown()
    answers = {f"/{TOKEN}/list": pages, f"/{TOKEN}/away": (302, "", {"Location": f"https://b.test/{TOKEN}/away"})}
    with respond(answers) as sent, capture() as lines:
        drain(raise_errors=False)
    assert (len(sent), sorted(statuses())) == (4, ["failed", "failed", "succeeded", "succeeded"])
    assert Pull.objects.filter(url="https://a.test/***/list").exists()
    assert TOKEN[-8:] not in before + stored_and_shown() + repr(list(lines))


def test_an_auth_that_raises_counts_as_no_connection_and_its_text_is_left_out(monkeypatch):
    monkeypatch.setattr(Signing, "auth", staticmethod(lambda request: int(KEY)))
    monkeypatch.setattr(Pages, "provider", Signing)
    Pages.pull("/list")
    with respond({}):
        drain(raise_errors=False)
    assert Pull.objects.get().error.endswith("https://a.test: the provider's auth failed with ValueError")
