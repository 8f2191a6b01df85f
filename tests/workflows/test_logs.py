from dataclasses import dataclass

import pytest

import workflows
from logging_json import Logger, log_context
from logging_json.testing import capture
from scheduled_actions.testing import advance, drain
from tests.site.workflows import Listener, charge
from tests.workflows.helpers import started
from workflows import inform, trigger

pytestmark = pytest.mark.django_db


@dataclass
class Talker(Listener):
    def heard(self, event):
        Logger("site").info("heard")


@pytest.mark.parametrize("queued", [True, False])
def test_log_context_follows_the_start_and_the_event_into_the_step(queued):
    with log_context(order="7", by="shop"):
        unit = workflows.start(Talker())
    if not queued:
        drain()
    with log_context(by="bank"):
        trigger("ping")
    with capture("INFO") as lines:
        drain()

    assert lines.messages == ["heard", f"{unit}: completed"]
    assert lines[0]["labels"].items() >= {"order": "7", "by": "bank", "unit": str(unit.pk), "step": "heard"}.items()
    assert lines.events("unit.ended")[0]["event.outcome"] == "success"


@dataclass
class Chain(Listener):
    def heard(self):
        return self.call(charge, amount=1, then=self.rest)

    def rest(self):
        return self.sleep(5, then=self.late)


def test_what_follows_from_an_event_is_logged_with_its_senders_context():
    with log_context(request_id="first"):
        started(Chain(), id="order-7")
    with log_context(request_id="second"):
        trigger("ping")
    with capture() as lines:
        advance(5)

    (ended,) = lines.events("unit.ended")
    assert [line["http.request.id"] for line in (*lines.events("step.ended"), ended)] == ["second"] * 4
    assert "order-7" in str(ended)


def test_events_that_nobody_takes_are_logged():
    with capture() as lines:
        inform("ping")
        trigger("ping", key=7, expires=5)
        advance(6)

    found = [lines.events(f"event.{fate}") for fate in ("dropped", "queued", "expired")]
    assert [line["log.level"].upper() for (line,) in found] == ["DEBUG", "DEBUG", "WARNING"]
