import pytest

from pulling import Feed, Poll, Provider, base_urls
from pulling.models import Pull, QueuedPull
from scheduled_actions.testing import drain

pytestmark = pytest.mark.django_db


class Versioned(Provider):
    base_url = "https://a.test/v2"


class Users(Feed):
    provider = Versioned


@pytest.mark.parametrize(
    "url",
    [
        *("/users/../../admin/keys", "../admin", "..", "/users/./../../admin", "/users//../../admin"),
        *("/users/%2e%2E/.%2e/admin", "/users/..%2f..%2Fadmin", "/users/%252e%252e%252f%252e%252e/admin"),
        *("/users/..\\..\\admin", "/users/..%5c..%5cadmin", "/users/..;/..;x/admin", "/users/.. /..%00/admin"),
        *("/a%2Fb/../../admin", "/users/\uff0e\uff0e/\uff0e\uff0e/admin", "/users/../..?a=1", "/;/../admin"),
        *("//b.test/a", "\\\\b.test/a", "/\\b.test", "https://a.test/v2/users/../../admin", "HTTPS://A.test/v2/%2e%2e"),
    ],
)
def test_a_path_that_would_leave_the_base_is_refused_at_the_call(url):
    for call in (Users.pull, Users.pull_many, lambda url: Users.schedule("k", url), lambda u: Poll(Users.request(u))):
        with pytest.raises(ValueError, match="leave base_url"):
            call(url)
    assert not QueuedPull.objects.exists()


@pytest.mark.parametrize("path", ["/a/../b", "/compare/a...b", "/a..", "/..a", "/files/a%2Fb", "/a//b", "/a?p=../../b"])
def test_a_path_that_stays_is_kept_as_it_is(path):
    assert Users.absolute(Users.request(path).url) == f"https://a.test/v2{path}"


def test_a_stored_path_that_leaves_is_shown_and_fails_unsent():
    Users.pull("/a")
    QueuedPull.objects.update(payload='{"url": "/../admin"}')
    assert QueuedPull.objects.get().url == "/../admin"
    drain(raise_errors=False)
    assert "leave base_url" in Pull.objects.get().error


@pytest.mark.parametrize("typed", ["https://a.test", "https://a.test/", "https://a.test/v2", "https://a.test/v2/"])
def test_a_base_keeps_the_slash_that_it_was_given_and_gains_none(typed):
    assert type("Typed", (Provider,), {"base_url": typed}).base_url == typed
    assert base_urls.join(typed, "/token") == typed.rstrip("/") + "/token"


@pytest.mark.parametrize(
    ("path", "shown"),
    [
        ("/bot123456:ABC-DEF1234ghIkl", "/***"),
        ("/v3/9aa3d95b3bc440fa88ea12eaa4456161/", "/v3/***/"),
        ("/services/T0/B0/XXXXXXXXXXXXXXXXXXXXXXXX", "/services/T0/B0/***"),
        ("/api/qwzkvnrtplmsdfghjxcb", "/api/***"),
        ("/key/letmein/v1", "/key/***/v1"),
        ("/hooks/123e4567-e89b-12d3-a456-426614174000", "/hooks/***"),
        ("/wp-json/wc/v3", None),
        ("/admin/api/2024-01/v1beta1/oauth2", None),
        ("/WebServices/OData/administration/OPENDATA", None),
        ("/2010-04-01/Accounts/AC0123456789abcdef0123456789abcdef", None),
    ],
)
def test_which_parts_of_a_base_look_secret(path, shown):
    base = f"https://a.test{path}"
    assert base_urls.secrets_in(base).masked(base) == f"https://a.test{shown or path}"
