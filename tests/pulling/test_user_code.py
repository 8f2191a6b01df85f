"""The forms that a feed's and a poll's own code may take."""

import pytest

from pulling import BadResponse, Feed, Poll
from pulling.testing import respond
from scheduled_actions.testing import advance, drain
from tests.pulling.helpers import statuses
from tests.site.feeds import Recording
from tests.site.models import Write

pytestmark = pytest.mark.django_db


class Unguarded(Feed):
    provider = Recording.provider
    atomic = False

    def on_response(self, response):
        Write.objects.create(name="handled")
        raise RuntimeError("after the write")


class Awaiting(Feed):
    provider = Recording.provider

    async def scheduled_requests(self, scheduled):
        return ["/good", "/bad"]

    async def check(self, response):
        if response.text == "bad":
            raise BadResponse

    async def on_response(self, response):
        await note("handled")

    async def on_error(self, request, error):
        await note("failed")


async def note(name):
    await Write.objects.acreate(name=name)


async def look(answer):
    return answer


async def is_ready(answer):
    return answer == "ready"


async def give_up(state):
    await note(state.status)


def written():
    return sorted(Write.objects.values_list("name", flat=True))


def test_a_handler_that_is_not_atomic_keeps_its_writes_when_it_fails():
    with respond({"/a": "ok"}):
        Unguarded.pull("/a")
        drain(raise_errors=False)

    assert (written(), statuses()) == (["handled"], ["failed"])
    assert Unguarded.statistics().last_failure_at


def test_every_method_of_a_feed_may_be_async():
    with respond({"/good": "good", "/bad": "bad"}):
        Awaiting.schedule("both", every=60, times=1)
        advance(100)

    assert written() == ["failed", "handled"]


def test_every_function_of_a_poll_may_be_async():
    for answer in ("ready", "not yet"):
        poll = Poll(look, answer=answer).until_true(is_ready).then(note).on_failure(give_up)
        poll.static_delay(1).timeout(3).execute()
    advance(5)

    assert written() == ["ready", "timed_out"]
