import pytest

from pulling import Provider
from pulling.provider import providers
from pulling.testing import respond
from scheduled_actions.testing import drain
from tests.pulling.helpers import ANY, statuses
from tests.site.feeds import Recording

pytestmark = pytest.mark.django_db


@pytest.mark.parametrize("body", [{"rate": "fast"}, {"base_url": "api.example.com"}, {"max_in_flight": 0}])
def test_a_bad_provider_is_refused_where_it_is_defined(body):
    with pytest.raises(ValueError, match=next(iter(body))):
        type("Bad", (Provider,), body)


def test_a_provider_that_was_renamed_while_disabled_can_be_enabled(monkeypatch):
    old = type("Old", (Provider,), {"base_url": "http://provider.test"})
    monkeypatch.setattr(Recording, "provider", old)
    Recording.pull("/a")
    old.disable()
    del providers.defined[old.dotted_path]
    monkeypatch.setattr(
        Recording, "provider", type("New", (Provider,), {"base_url": old.base_url, "aliases": [old.dotted_path]})
    )
    drain()
    Recording.provider.enable()
    with respond(ANY):
        drain()
    assert statuses() == ["succeeded"]
