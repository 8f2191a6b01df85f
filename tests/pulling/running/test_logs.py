import pytest

from logging_json import log_context
from logging_json.testing import capture
from pulling.models import Pull, QueuedPull
from pulling.testing import respond
from scheduled_actions.testing import drain
from tests.pulling.helpers import ANY
from tests.site.feeds import Light, Recording

pytestmark = pytest.mark.django_db


def test_a_log_url_stands_in_for_the_url_everywhere(monkeypatch):
    monkeypatch.setattr(Recording, "on_response", lambda self, response: int(response.request.url))
    Recording.pull("/bothunter22/a", log_url="/bot***/a")
    Recording.pull("http://user:hunter22@provider.test/b?api_key=hunter22")
    shown = [str(queued) for queued in QueuedPull.objects.all()]
    with respond({"/bothunter22/a": "ok", "/b": 404}), capture() as lines:
        drain(raise_errors=False)
    assert "hunter22" not in str([shown, list(lines), list(Pull.objects.values_list("url", "error"))])


def test_a_busy_feed_does_not_flood_the_log_but_a_traced_pull_is_in_it():
    busy = type("Busy", (Light,), {})
    busy.pull_many([f"/a?{number}" for number in range(40)])
    with log_context(match=7):
        busy.pull("/b")
    with respond(ANY), capture() as lines:
        drain()
    lines = [line for line in lines.events("pull.ended") if line["log.level"].lower() == "info"]
    assert len(lines) == 11
    assert lines[-1]["labels"]["match"] == "7"
